//! "Did you mean" for mistyped names.

/// Up to `limit` candidates that `name` could be a slip for, the nearest first.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>, limit: usize) -> Vec<&'a str> {
    let name = name.to_lowercase();
    let tolerated = (name.len() / 3).clamp(1, 4);
    let mut near: Vec<_> = candidates
        .into_iter()
        .filter_map(|candidate| {
            let lower = candidate.to_lowercase();
            let part = name.len().min(lower.len()) >= 3 && (lower.contains(&name) || name.contains(&lower));
            // The distance costs the product of the lengths, and is at least their difference.
            let gap = name.len().abs_diff(lower.len());
            let distance = if gap > tolerated { gap } else { strsim::osa_distance(&name, &lower) };
            (part || distance <= tolerated).then_some((distance, candidate))
        })
        .collect();
    near.sort_by_key(|(distance, _)| *distance);
    near.into_iter().take(limit).map(|(_, candidate)| candidate).collect()
}

/// The end of an error message: "; did you mean `x`?", or nothing.
pub fn suggestion<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(name, candidates, 1).first().map(|near| format!("; did you mean `{near}`?")).unwrap_or_default()
}
