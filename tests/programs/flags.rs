//! Every flag of the release is still taken, in each of its spellings, hidden ones too.

use clap::{Arg, Command};

/// Each line has a program, how many values the flag takes, and its spellings.
const RELEASED_FLAGS: &str = include_str!("../fixtures/format-1/flags.txt");

/// The command line of a program or of its subcommand, such as `cargo-slurm config`.
fn command_named(name: &str) -> Command {
    let mut words = name.split(' ');
    let program = words.next().unwrap();
    let mut commands = slurmline::commands().into_iter();
    let mut command = commands
        .find(|command| command.get_name() == program)
        .unwrap_or_else(|| panic!("{program} is gone"));
    command.build();
    for word in words {
        let subcommand = command.find_subcommand(word).cloned();
        command = subcommand.unwrap_or_else(|| panic!("{name} is gone"));
    }
    command
}

fn spellings(flag: &Arg) -> Vec<String> {
    let mut long_names = flag.get_all_aliases().unwrap_or_default();
    long_names.extend(flag.get_long());
    let mut letters = flag.get_all_short_aliases().unwrap_or_default();
    letters.extend(flag.get_short());

    let mut spellings = Vec::new();
    spellings.extend(long_names.iter().map(|name| format!("--{name}")));
    spellings.extend(letters.iter().map(|letter| format!("-{letter}")));
    spellings
}

/// How many values a flag takes, in the words of the fixture.
fn values_taken(flag: &Arg) -> &'static str {
    let range = flag.get_num_args().unwrap();
    match (range.min_values(), range.max_values()) {
        (0, 0) => "none",
        (0, 1) => "optional",
        (1, 1) => "one",
        _ => "many",
    }
}

#[test]
fn every_released_flag_keeps_its_spellings_and_its_number_of_values() {
    assert_eq!(RELEASED_FLAGS.lines().count(), 349);
    for line in RELEASED_FLAGS.lines() {
        let fields: Vec<&str> = line.split('\t').collect();
        let [program, values, released_spellings] = fields[..] else {
            panic!("flags.txt has a line of an unknown form: {line}");
        };
        let released: Vec<String> = released_spellings.split(' ').map(String::from).collect();
        let command = command_named(program);
        let flag = command
            .get_arguments()
            .find(|flag| spellings(flag).contains(&released[0]))
            .unwrap_or_else(|| panic!("{program} has lost {}", released[0]));

        assert_eq!(values_taken(flag), values, "{line}");
        for spelling in &released {
            assert!(spellings(flag).contains(spelling), "{spelling} in {line}");
        }
    }
}
