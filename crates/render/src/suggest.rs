/// The known word that `word` is probably a misspelling of.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |text: &str| text.to_ascii_lowercase().replace(['_', '-'], "");
    let word = Some(word).filter(|word| word.len() <= 64).map(plain)?;
    // Measuring is slow, and a word much longer or shorter cannot be near.
    let length = |text: &str| text.chars().filter(|letter| !matches!(letter, '_' | '-')).count();
    let known = known.into_iter().filter(|known| length(known).abs_diff(length(&word)) <= 3);
    let distances = known.map(|known| (strsim::osa_distance(&word, &plain(known)), known));
    let near = distances.filter(|(distance, known)| *distance <= (known.len() / 3).clamp(1, 3));
    near.min_by_key(|(distance, _)| *distance).map(|(_, known)| known)
}
