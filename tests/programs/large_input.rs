//! Input past the limits is refused, by a program that has 2 GB of memory.

use crate::sandbox;
use crate::sandbox::Sandbox;

const TOO_LARGE: &str = "more than 448 MiB of memory, which is the limit";

/// Runs shell lines with 2 GB. `$long` has 60 kB, and `records N` prints small records.
#[track_caller]
fn refuses(s: &Sandbox, lines: &str, code: i32, words: &str) {
    let script = format!(
        r#"ulimit -v 1953125; set +o pipefail
           long=$(printf %060000d 0)
           records() {{ seq $1 | sed 's/.*/{{"command":["true"]}}/'; }}
           {lines} > /dev/null"#
    );
    s.says(&script, code, words);
}

#[test]
fn too_many_ids_are_refused_however_they_are_written() {
    let s = sandbox();
    for (ids, words) in [
        ("seq 50000000", "stdin is larger than 128 MiB"),
        ("seq 100001", "more than 100000 entries"),
        ("echo [$(seq -s, 100001)]", "more than 100000 entries"),
        ("seq -s, 1000000", "the line is larger than 4 MiB"),
    ] {
        refuses(&s, &format!("{ids} | slurm-status -"), 1, words);
    }
}

#[test]
fn a_long_value_is_refused_whatever_multiplies_it() {
    let s = sandbox();
    for lines in [
        "slurm-sweep n=1..100000 -- echo {n} $long",
        "slurm-sweep n=1..100000 m=$long -- echo {params}",
        "records 50000 | slurm-sweep - n=1 --setup $long",
        "records 50000 | slurm-submit --dry-run - -- echo $long",
        "records 50000 | slurm-submit --dry-run - --env A=$long",
        "records 50000 | slurm-snapshot - -- echo $long",
        "slurm-sweep n=$long -- echo $(printf '{n}%.0s' {1..40000}) | slurm-submit --dry-run -",
        "(echo a$long; seq 50000) > t.csv; slurm-sweep --table t.csv -- echo {params}",
        r#"echo "env = ['A=$long']" > slurmline.toml; records 50000 | slurm-submit --dry-run -"#,
    ] {
        refuses(&s, lines, 1, TOO_LARGE);
    }
}

#[test]
fn an_id_that_is_repeated_counts_each_time() {
    let s = sandbox();
    let id = s.ok("slurm-submit --wait -- true $(printf %060000d 0)");
    let lines = format!("seq 50000 | sed 's/.*/{id}/' | slurm-status -");
    refuses(&s, &lines, 1, TOO_LARGE);
}

#[test]
fn a_huge_record_or_range_is_refused() {
    let s = sandbox();
    let record = r#"(echo '{"x":['; seq -s, 1000000; echo ']}') | slurm-submit -"#;
    refuses(&s, record, 1, "the entry is larger than 4 MiB");
    let range = "slurm-sweep n=$long..99999 -- echo {n}";
    refuses(&s, range, 2, "the limit is 100");
}

#[test]
fn no_row_of_a_table_is_dropped_for_the_comments_before_it() {
    let s = sandbox();
    s.write("t.csv", format!("n\n1\n{}2\n", "# c\n".repeat(200_000)));
    assert_eq!(
        s.ok("slurm-sweep --table t.csv --get params.n -- echo {n}"),
        "1\n2"
    );
}
