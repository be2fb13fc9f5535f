//! Splitting a name into words and numbers, and telling what each number is.

use std::ops::Range;

use super::table::{Conventions, WordList, Words};

/// What a name is made of.
#[derive(Clone, Debug, Default)]
pub struct Name {
    /// The words before its extension, in lower case.
    pub words: Vec<String>,
    /// The numbers that order it, the coarsest first. The last is its step.
    pub counters: Vec<u64>,
    /// It has numbers that change with each save and do not order the saves, such as a date.
    pub by_time: bool,
    /// It has a number with a decimal point.
    pub has_metric: bool,
    /// It has the number of a rank or a shard.
    pub has_rank: bool,
    /// What it shares with the names of earlier and later saves, and with their other files.
    pub series: String,
    /// What it shares only with the other files of its own save.
    pub save: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Word,
    /// It belongs to the counter word that has this place in the table.
    Counter(usize),
    Rank,
    /// It is part of a name, as in `seed_0`, `gpt2` and `7b`.
    Label,
    Metric,
    /// Nothing says what it is.
    Free,
}

struct Token {
    kind: Kind,
    /// In lower case.
    text: String,
    range: Range<usize>,
}

impl Name {
    /// Reads the name of a file or a directory.
    pub fn parse(name: &str, conventions: &Conventions) -> Self {
        let words = conventions.words();
        let tokens = tokens(conventions.split(name).0, words);
        let mut parsed = Self::default();
        let mut counters = Vec::new();
        for token in &tokens {
            let (in_series, in_save) = match token.kind {
                Kind::Word => {
                    parsed.words.push(token.text.clone());
                    let tells_apart = !names_a_piece(&token.text, words);
                    (tells_apart, tells_apart)
                }
                Kind::Counter(place) => {
                    counters.extend(token.text.parse::<u64>().map(|number| (place, number)));
                    (false, true)
                }
                Kind::Rank => {
                    parsed.has_rank = true;
                    (false, false)
                }
                Kind::Label => (true, true),
                Kind::Metric => {
                    parsed.has_metric = true;
                    (false, true)
                }
                Kind::Free => (false, true),
            };
            if in_series {
                parsed.series.extend([&token.text, " "]);
            }
            if in_save {
                parsed.save.extend([&token.text, " "]);
            }
        }
        counters.sort_by_key(|(place, _)| *place);
        parsed.counters = counters.into_iter().map(|(_, number)| number).collect();
        if parsed.counters.is_empty() {
            parsed.counters.extend(unannounced_step(&tokens, words));
            let free = tokens.iter().filter(|token| token.kind == Kind::Free);
            parsed.by_time = free.count() > 1 && !parsed.counters.is_empty();
        }
        if parsed.counters.is_empty() {
            parsed.by_time = parsed.has_metric;
        }
        if parsed.counters.is_empty() && !parsed.by_time {
            parsed.series.clone_from(&parsed.save);
        } else {
            // `checkpoint20.pth` is not a later save of `checkpoint.pth`.
            parsed.series.push('#');
        }
        parsed
    }

    /// The step, iteration or epoch.
    pub fn number(&self) -> Option<u64> {
        self.counters.last().copied()
    }

    /// Whether any of its words is in `list`.
    pub fn has(&self, list: &WordList) -> bool {
        self.words.iter().any(|word| list.has(word))
    }

    /// Whether it has a word for a model. One letter, as in `G_5`, counts only as its one word,
    /// since a hash has letters too.
    pub fn says_model(&self, words: &Words) -> bool {
        let is_model = |word: &&String| words.network.has(word) || words.state.has(word);
        let mut found = self.words.iter().filter(is_model);
        found.any(|word| word.len() > 1 || self.words.len() == 1)
    }

    /// Whether it has a word for data that does not just describe something else, as `image` does
    /// in `image_classifier`.
    pub fn says_data(&self, words: &Words) -> bool {
        let says_little = [
            &words.neutral,
            &words.counter,
            &words.rank,
            &words.label,
            &words.numbered,
            &words.latest,
            &words.r#final,
            &words.extra,
        ];
        // The last word that means something is what the name is about.
        let mut has_subject = false;
        for word in self.words.iter().rev() {
            if words.data.has(word) && !(has_subject && words.topic.has(word)) {
                return true;
            }
            has_subject |= !says_little.iter().any(|list| list.has(word));
        }
        false
    }

    /// Whether each of its words is in one of `lists`.
    pub fn has_only(&self, lists: &[&WordList]) -> bool {
        let is_listed = |word: &String| lists.iter().any(|list| list.has(word));
        self.words.iter().all(is_listed)
    }

    /// Takes the numbers that a convention's `{step}` matched, if it has any, for its counters.
    pub fn set_steps(&mut self, steps: Vec<u64>) {
        if steps.is_empty() {
            return;
        }
        if steps != self.counters {
            // One of them may have been taken for a part of the name.
            self.series = mask_numbers(&format!("{}#", self.series));
        }
        self.counters = steps;
        self.by_time = false;
    }
}

/// The name with each run of digits replaced by `#`.
pub fn mask_numbers(name: &str) -> String {
    let mut masked = String::with_capacity(name.len());
    for character in name.chars() {
        if !character.is_ascii_digit() && character != '#' {
            masked.push(character);
        } else if !masked.ends_with('#') {
            masked.push('#');
        }
    }
    masked
}

/// Which numbers of a name are masked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mask {
    /// Those beside a word such as `step`.
    Announced,
    /// Also metrics, dates and any other that may change from save to save.
    Changing,
    /// Also those that look like a part of the name.
    AllButRanks,
}

/// The name with `#` in place of its step.
pub fn mask_step(name: &str, mask: Mask, conventions: &Conventions) -> String {
    let mut masked = name.to_owned();
    let tokens = tokens(conventions.split(name).0, conventions.words());
    for token in tokens.into_iter().rev() {
        let changes = match token.kind {
            Kind::Counter(_) => true,
            Kind::Metric | Kind::Free => mask != Mask::Announced,
            Kind::Label => mask == Mask::AllButRanks,
            Kind::Word | Kind::Rank => false,
        };
        if changes {
            masked.replace_range(token.range, "#");
        }
    }
    masked
}

/// Whether `word` only says which piece of a save a file is.
fn names_a_piece(word: &str, words: &Words) -> bool {
    words.network.has(word) || words.part.has(word) || words.rank.has(word)
}

/// The last free number, if only a metric or the name of a piece follows it.
fn unannounced_step(tokens: &[Token], words: &Words) -> Option<u64> {
    let index = tokens.iter().rposition(|token| token.kind == Kind::Free)?;
    let after = &tokens[index + 1..];
    let has_metric = after.iter().any(|token| token.kind == Kind::Metric);
    let is_at_end = after.iter().all(|token| {
        let word = token.text.as_str();
        token.kind != Kind::Word
            || names_a_piece(word, words)
            || words.state.has(word)
            || words.label.has(word)
    });
    if has_metric || is_at_end {
        tokens[index].text.parse().ok()
    } else {
        None
    }
}

fn tokens(stem: &str, words: &Words) -> Vec<Token> {
    let mut tokens = split(stem);
    join_conversions(&mut tokens, words);
    for index in 0..tokens.len() {
        if tokens[index].kind == Kind::Free {
            tokens[index].kind = kind_of_number(&tokens, index, words);
        }
    }
    tokens
}

/// Makes one word of `img2img` and `data2vec`, where the 2 stands for "to".
fn join_conversions(tokens: &mut Vec<Token>, words: &Words) {
    let is_conversion = |three: &[Token]| {
        let [from, two, to] = three else {
            return false;
        };
        let is_plain = |it: &Token| it.kind == Kind::Word && !words.counter.has(&it.text);
        let is_unbroken = from.range.end == two.range.start && two.range.end == to.range.start;
        let has_topic = words.topic.has(&from.text) || words.topic.has(&to.text);
        two.text == "2" && is_unbroken && has_topic && is_plain(from) && is_plain(to)
    };
    while let Some(index) = tokens.windows(3).position(is_conversion) {
        let to = tokens.remove(index + 2);
        let two = tokens.remove(index + 1);
        tokens[index].text.extend([two.text, to.text]);
        tokens[index].range.end = to.range.end;
    }
}

fn split(stem: &str) -> Vec<Token> {
    let end_of_run = |start: usize, is_in_run: fn(char) -> bool| {
        let length = stem[start..].find(|character| !is_in_run(character));
        length.map_or(stem.len(), |length| start + length)
    };
    let is_digit = |character: char| character.is_ascii_digit();
    let mut tokens = Vec::new();
    let mut start = 0;
    while let Some(first) = stem[start..].chars().next() {
        let (kind, end) = if first.is_alphabetic() {
            (Kind::Word, end_of_run(start, char::is_alphabetic))
        } else if is_digit(first) {
            let end = end_of_run(start, is_digit);
            match stem[end..].strip_prefix('.') {
                Some(rest) if rest.starts_with(is_digit) => {
                    (Kind::Metric, end_of_run(end + 1, is_digit))
                }
                _ => (Kind::Free, end),
            }
        } else {
            start += first.len_utf8();
            continue;
        };
        tokens.push(Token {
            kind,
            text: stem[start..end].to_lowercase(),
            range: start..end,
        });
        start = end;
    }
    tokens
}

/// What the whole number at `index` is, by the words around it.
fn kind_of_number(tokens: &[Token], index: usize, words: &Words) -> Kind {
    let word_at = |index: usize| tokens.get(index).filter(|token| token.kind == Kind::Word);
    let range = &tokens[index].range;
    let before = index.checked_sub(1).and_then(word_at);
    let after = word_at(index + 1);

    if let Some(before) = before {
        if let Some(place) = words.counter.position(&before.text) {
            return Kind::Counter(place);
        }
        if words.rank.has(&before.text) {
            return Kind::Rank;
        }
        if words.label.has(&before.text) {
            return Kind::Label;
        }
    }
    if let Some(after) = after {
        // `10epoch` and `9000_steps`, unless the word has a number of its own.
        let next_kind = tokens.get(index + 2).map(|next| next.kind);
        if let Some(place) = words.counter.position(&after.text)
            && next_kind != Some(Kind::Free)
        {
            return Kind::Counter(place);
        }
        // The first number of `00001-of-00002`.
        if after.text == "of" {
            return Kind::Rank;
        }
        if after.range.start == range.end {
            return Kind::Label;
        }
    }
    match before {
        Some(before) if before.range.end == range.start && !takes_step(&before.text, words) => {
            Kind::Label
        }
        _ => Kind::Free,
    }
}

/// Whether digits straight after `word` are a step.
fn takes_step(word: &str, words: &Words) -> bool {
    let lists = [
        &words.checkpoint,
        &words.latest,
        &words.network,
        &words.state,
        &words.part,
        &words.numbered,
    ];
    lists.iter().any(|list| list.has(word))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(name: &str) -> Name {
        Name::parse(name, &Conventions::default())
    }

    #[test]
    fn the_number_is_the_step_and_never_a_metric_a_rank_or_a_version() {
        let cases = [
            ("model_0004999.pth", Some(4999)),
            ("epoch=3-step=400-v1.ckpt", Some(400)),
            ("epoch=3-val_loss=0.25.ckpt", Some(3)),
            ("loss=0.25.ckpt", None),
            ("last-v2.ckpt", None),
            ("checkpoint_seed0.pt", None),
            ("resnet50.pth", None),
            ("vit16-latest.pth.tar", None),
            ("vit_16_latest.pth", None),
            ("vit16-ep50.pth.tar", Some(50)),
            ("state-12.npz", Some(12)),
            ("weights.10-0.31.h5", Some(10)),
            ("10epoch.pth", Some(10)),
            ("ckpt_5_rank1.pt", Some(5)),
            ("model-00001-of-00002.safetensors", None),
        ];
        for (name, expected) in cases {
            assert_eq!(parse(name).number(), expected, "{name}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_step_is_found_whatever_comes_before_it(prefix in "\\PC{0,12}", step: u64) {
            let name = parse(&format!("{prefix}-step={step:05}.ckpt"));
            prop_assert_eq!(name.number(), Some(step));
            prop_assert_eq!(name.series, parse(&format!("{prefix}-step=1.ckpt")).series);
        }

        #[test]
        fn a_number_comes_from_the_digits_of_the_name(name in "(step|-v|[._=İé0-9a-c-]){0,12}") {
            if let Some(number) = parse(&name).number() {
                prop_assert!(name.contains(&number.to_string()));
            }
            let masked = mask_step(&name, Mask::Changing, &Conventions::default());
            prop_assert!(masked.len() <= name.len());
        }
    }
}
