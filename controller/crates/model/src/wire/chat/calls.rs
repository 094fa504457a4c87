//! Puts streamed tool calls together. No one field can be trusted to tell calls apart: servers leave
//! out or reuse the index, change or repeat the id, and repeat or split the name.

use serde_json::Value;

use crate::wire::draft::DraftCall;
use crate::wire::{arguments_text, text};

const STANDARD_FIELDS: &[&str] = &["index", "id", "type", "function"];

pub(super) fn whole(entry: &Value) -> DraftCall {
    let is_extra = |(key, value): &(&String, &Value)| !STANDARD_FIELDS.contains(&key.as_str()) && !value.is_null();
    let extra = entry.as_object().into_iter().flatten().filter(is_extra);
    DraftCall {
        index: entry["index"].as_u64(),
        id: text(&entry["id"]).to_owned(),
        name: text(&entry["function"]["name"]).to_owned(),
        arguments: arguments_text(&entry["function"]["arguments"]),
        extra: extra.map(|(key, value)| (key.clone(), value.clone())).collect(),
    }
}

pub(super) fn add_piece(calls: &mut Vec<DraftCall>, entry: &Value) {
    let piece = whole(entry);
    let same_index = |call: &DraftCall| piece.index.is_none() || call.index == piece.index;
    let by_id = calls.iter().rposition(|call| same_index(call) && !piece.id.is_empty() && call.id == piece.id);
    match by_id.or_else(|| calls.iter().rposition(same_index)).and_then(|at| calls.get_mut(at)) {
        Some(call) if !starts_another(call, &piece) => extend(call, piece),
        _ => calls.push(piece),
    }
}

fn starts_another(call: &DraftCall, piece: &DraftCall) -> bool {
    if piece.name.is_empty() || call.name.is_empty() {
        return false;
    }
    let new_id = !piece.id.is_empty() && piece.id != call.id;
    if piece.name != call.name {
        // Otherwise it is the rest of the name.
        return new_id || !call.arguments.is_empty();
    }
    let opens_arguments = piece.arguments.trim_start().starts_with('{');
    match new_id {
        true => (opens_arguments || piece.arguments.is_empty()) && call.is_whole(),
        false => opens_arguments && piece.arguments != call.arguments && call.arguments != "{}" && call.is_whole(),
    }
}

fn extend(call: &mut DraftCall, piece: DraftCall) {
    if call.id.is_empty() {
        call.id = piece.id;
    }
    if piece.name.starts_with(&call.name) {
        call.name = piece.name;
    } else {
        call.name.push_str(&piece.name);
    }
    call.extra.extend(piece.extra);
    // Some servers open with `{}` as a placeholder, and some close by sending the whole arguments again.
    if call.arguments == "{}" && !piece.arguments.trim().is_empty() {
        call.arguments = piece.arguments;
    } else if piece.arguments != call.arguments || !call.is_whole() {
        call.arguments.push_str(&piece.arguments);
    }
}
