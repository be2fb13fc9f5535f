//! The words of a script's `#SBATCH` lines, as sbatch splits them.

/// A word, with the number of its line.
pub type Word = (usize, String);

/// The directive lines of `script`: their numbers, and what follows `#SBATCH`.
pub fn directive_lines(script: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_header = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with('#');
    let header = (1..).zip(script.lines().take_while(is_header));
    header.filter_map(|(number, line)| Some((number, line.strip_prefix("#SBATCH")?)))
}

/// The words of one such line. `None` if a quote is not closed.
pub fn split(line: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut letters = line.chars();
    while let Some(letter) = letters.next() {
        match (letter, quote) {
            // Unlike a shell's, it escapes also inside single quotes.
            ('\\', _) => word.get_or_insert_default().extend(letters.next()),
            (_, Some(open)) if letter == open => quote = None,
            ('"' | '\'', None) => {
                quote = Some(letter);
                word.get_or_insert_default();
            }
            ('#', None) => break,
            (_, None) if letter.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(letter),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn quoted_words_come_back_and_a_comment_does_not(
            words in prop::collection::vec("[a-c #'\"\\\\$=é]{0,8}", 0..4),
            quote in "['\"]",
        ) {
            let mut line = String::new();
            for word in &words {
                let escaped = word.replace('\\', "\\\\").replace(&quote, &format!("\\{quote}"));
                line += &format!("\t {quote}{escaped}{quote}");
            }
            prop_assert_eq!(split(&format!("{line}# it's over")), Some(words));
            prop_assert_eq!(split(&format!("{line} {quote}")), None);
        }
    }

    #[test]
    fn directives_start_their_line_and_end_at_the_first_command() {
        let script = "#!/bin/sh\n#SBATCH a\n\n #SBATCH b\n##SBATCH c\n#SBATCH d\nls\n#SBATCH e";
        assert_eq!(
            Vec::from_iter(directive_lines(script)),
            [(2, " a"), (6, " d")]
        );
    }
}
