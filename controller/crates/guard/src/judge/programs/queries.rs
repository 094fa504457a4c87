//! Statements given to database clients.

use super::Call;
use crate::judge::{Input, Judge, Risk, table::Line, words::Word};

const READING: &str = "select show explain describe desc with table values use begin commit rollback end help status \
    .tables .schema .indexes .databases .dump .headers .mode .dbinfo \\l \\list \\x \\c \\conninfo \\timing \\q \\g \\s \\z \\sf";
const ADDING: &str = "insert create analyze checkpoint comment vacuum .backup";
/// Words that make a reading or adding statement more than that.
const ALTERING: &str = "delete update drop truncate alter grant replace outfile dumpfile program superuser user role \
    pg_terminate_backend pg_cancel_backend pg_promote pg_drop_replication_slot pg_reload_conf pg_stat_reset set_config \
    setval pg_switch_wal pg_stat_statements_reset pg_wal_replay_pause drop_chunks merge overwrite lo_export lo_unlink dblink_exec writefile load_extension \\! \\o \\i \\gexec";

const MONGO_READING: &str = "find findone count countdocuments estimateddocumentcount distinct stats status serverstatus \
    currentop version hello ismaster conf getcollectionnames getindexes getsiblingdb getcollection getusers limit sort \
    skip pretty toarray explain printjson print printreplicationinfo printsecondaryreplicationinfo stringify";

fn among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// Judges the statements at the line's place or, without any, those on the input.
fn statements(judge: &mut Judge, call: &Call, line: &Line, risk_of: fn(&str) -> Option<Risk>) {
    let mut texts: Vec<Word> = call.select(line.detail);
    match call.input {
        _ if !texts.is_empty() => {}
        Input::Text(text) | Input::Echoed(text) => texts.push(text.clone()),
        Input::Unseen => judge.ask(call.program, "runs statements that cannot be seen"),
        Input::Nothing => judge.raise(Risk::Changes),
    }
    for text in texts {
        match risk_of(&text.text.to_lowercase()).filter(|_| !text.is_unknown()) {
            Some(risk) => judge.raise(risk),
            None => judge.ask(call.program, "changes or deletes data"),
        }
    }
}

pub(super) fn sql(judge: &mut Judge, call: &Call, line: &Line) {
    statements(judge, call, line, |text| {
        // Dialects differ on escapes and comments, so only simple strings are set aside.
        let is_simple = !text.contains("\\'") && !text.contains("--") && !text.contains("/*") && !text.contains('#');
        let code = if is_simple { text.split('\'').step_by(2).collect::<Vec<_>>().join(" ") } else { text.to_owned() };
        let code = code.replace('\\', ";\\").replace("\n.", ";.");
        code.split(';').try_fold(Risk::ReadOnly, |risk, statement| {
            Some(if sql_statement(statement)? == Risk::Changes { Risk::Changes } else { risk })
        })
    });
}

/// `None` for a dangerous one.
fn sql_statement(statement: &str) -> Option<Risk> {
    let in_word = |c: char| c.is_alphanumeric() || "_.\\!".contains(c);
    let words: Vec<_> = statement.split(|c| !in_word(c)).filter(|word| !word.is_empty()).collect();
    let Some(&first) = words.first() else { return Some(Risk::ReadOnly) };
    let reads = among(READING, first) || first.starts_with("\\d") || (first == "pragma" && !statement.contains('='));
    let alters = |word: &&str| {
        let word = word.strip_prefix("pg_catalog.").unwrap_or(word);
        among(ALTERING, word) && !(reads && among("user role replace", word))
    };
    if first != "show" && (words.iter().any(alters) || words.starts_with(&["vacuum", "full"])) {
        None
    } else if reads && !words.iter().any(|word| among("into insert nextval", word)) {
        Some(Risk::ReadOnly)
    } else {
        (reads || among(ADDING, first)).then_some(Risk::Changes)
    }
}

pub(super) fn mongo(judge: &mut Judge, call: &Call, line: &Line) {
    statements(judge, call, line, |text| {
        let mut calls = text.split_inclusive('(').filter_map(|before| before.strip_suffix('('));
        let only_reads = calls.all(|before| {
            let name = before.trim_end().rsplit(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
            among(MONGO_READING, name) || (name.ends_with("command") && (text.contains("ping") && text.len() < 40))
        });
        only_reads.then_some(Risk::ReadOnly)
    });
}
