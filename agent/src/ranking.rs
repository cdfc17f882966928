//! Ranks named things, such as tools and skills, against a few words. It is BM25, with names counting most.

use std::collections::HashMap;

use rust_stemmers::{Algorithm, Stemmer};

const NAME_WEIGHT: f32 = 3.0;
const SATURATION: f32 = 1.2;
const LENGTH_EFFECT: f32 = 0.5;
const MOST_QUERY_WORDS: usize = 32;
const FILLERS: [&str; 14] = ["a", "an", "and", "for", "from", "in", "is", "it", "my", "of", "on", "or", "the", "to"];

#[derive(Debug)]
pub struct Keywords {
    name: String,
    weights: HashMap<String, f32>,
    length: f32,
}

impl Keywords {
    pub fn new(name: &str, description: &str) -> Self {
        let mut weights = HashMap::new();
        for (text, weight) in [(name, NAME_WEIGHT), (description, 1.0)] {
            for stem in stems(text) {
                *weights.entry(stem).or_default() += weight;
            }
        }
        Self { name: name.into(), length: weights.values().sum(), weights }
    }
}

/// The best `limit` of the items that share a word with `query`. One that it names comes first.
pub fn rank<'a, T>(query: &str, items: &'a [T], keywords: impl Fn(&T) -> &Keywords, limit: usize) -> Vec<&'a T> {
    let all: Vec<_> = items.iter().map(keywords).collect();
    let count = all.len() as f32;
    let usual_length = all.iter().map(|item| item.length).sum::<f32>() / count;
    let words: Vec<_> = query.split([' ', ',', '\n']).take(MOST_QUERY_WORDS).collect();
    let is_named = |item: &Keywords| words.iter().any(|word| word.eq_ignore_ascii_case(&item.name));
    let mut scores: Vec<f32> = all.iter().map(|item| if is_named(item) { 1000.0 } else { 0.0 }).collect();
    for stem in stems(&words.join(" ")).iter().take(MOST_QUERY_WORDS) {
        let holders: Vec<_> = (0..).zip(&all).filter_map(|(at, item)| Some((at, *item.weights.get(stem)?))).collect();
        let rarity = (1.0 + (count - holders.len() as f32 + 0.5) / (holders.len() as f32 + 0.5)).ln();
        for (at, weight) in holders {
            let length: f32 = all[at].length;
            let damping = SATURATION * (1.0 - LENGTH_EFFECT + LENGTH_EFFECT * length / usual_length);
            scores[at] += rarity * weight / (weight + damping);
        }
    }
    let mut hits: Vec<_> = scores.into_iter().zip(items).filter(|(score, _)| *score > 0.0).collect();
    hits.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    hits.into_iter().take(limit).map(|(_, item)| item).collect()
}

/// `listEvents`, `list_events` and "listing an event" have the same ones. "GitHub" also stays whole.
fn stems(text: &str) -> Vec<String> {
    let stemmer = Stemmer::create(Algorithm::English);
    let mut words = Vec::new();
    for word in text.replace("-mail", "mail").split(|c: char| !c.is_alphanumeric()) {
        let letters: Vec<_> = word.chars().collect();
        // Chinese and Japanese have no spaces, so each of their characters is a word.
        let parts = letters.chunk_by(|a, b| !(a.is_lowercase() && b.is_uppercase()) && *a.max(b) < '\u{2e80}');
        let parts: Vec<String> = parts.map(String::from_iter).collect();
        words.extend((parts.len() > 1).then(|| word.to_lowercase()));
        words.extend(parts.iter().map(|part| part.to_lowercase()));
    }
    words.retain(|word| !FILLERS.contains(&word.as_str()));
    words.iter().map(|word| stemmer.stem(word).into_owned()).collect()
}
