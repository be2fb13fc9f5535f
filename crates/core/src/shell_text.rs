//! A rough look at which commands a shell script runs. It knows nothing of quotes or functions.

/// Words after which a command starts.
const BEFORE_COMMAND: [&str; 9] = [
    "exec", "if", "then", "do", "else", "command", "env", "time", "trap",
];

/// The words of each command in `text`, from its program on.
pub fn commands(text: &str) -> impl Iterator<Item = Vec<String>> {
    let lines = text
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    lines
        .flat_map(|line| line.split([';', '&', '|', '(']))
        .map(|command| {
            let words = command
                .split_whitespace()
                .map(|word| word.trim_matches(['"', '\'']));
            let is_before =
                |word: &&str| BEFORE_COMMAND.contains(word) || word.contains('=') || *word == "{";
            words.skip_while(is_before).map(str::to_owned).collect()
        })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn a_program_is_found_where_it_is_run_and_nowhere_else(
            before in "(cd a && |if a; then |trap '|x=\\$\\()?(exec )?(env )?(A=1 )?",
        ) {
            let text = format!("# go on\necho go\n{before}go -n 2");
            let runs_it = |words: &Vec<String>| words.first().is_some_and(|it| it == "go");
            prop_assert_eq!(commands(&text).filter(runs_it).count(), 1);
        }
    }
}
