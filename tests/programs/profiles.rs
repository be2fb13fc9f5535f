//! Built-in profiles, and the arguments that they add.

use crate::sandbox;

/// Prints its arguments with the run directory left out, saves, and crashes in its first attempt.
const TRAINER: &str = r#"
    echo "${@//$SLURMLINE_RUN_DIR/RUN}"
    echo weights > $SLURMLINE_RUN_DIR/step_1.ckpt
    test $SLURMLINE_ATTEMPT = 1"#;

fn printed_arguments(s: &sandbox::Sandbox) -> String {
    s.ok("slurm-logs last | grep -v slurmline | grep .")
}

#[test]
fn a_profile_names_the_run_directory_always_and_the_checkpoint_once_there_is_one() {
    let s = sandbox();
    s.script("train", TRAINER);
    s.ok("slurm-submit --profile timm --retries 1 --wait -- ./train data");
    assert_eq!(
        printed_arguments(&s),
        "data --output=RUN --experiment=train\n\
         data --output=RUN --experiment=train --resume=RUN/step_1.ckpt"
    );
}

#[test]
fn an_argument_that_the_user_types_is_kept_and_not_added_again() {
    let s = sandbox();
    s.script("train", TRAINER);
    let submit = "slurm-submit --profile dino --retries 1 --wait -- ./train";
    let stderr = s.stderr(&format!("{submit} --output-dir {{run_dir}}/a"), 0);
    assert!(!stderr.contains("is not added"), "{stderr}");
    assert_eq!(
        printed_arguments(&s),
        "--output-dir RUN/a\n--output-dir RUN/a"
    );

    s.says(&format!("{submit} --output_dir=b"), 0, "--checkpoint-dir");
    assert_eq!(printed_arguments(&s), "--output_dir=b\n--output_dir=b");
}

#[test]
fn a_shell_string_has_to_say_where_the_arguments_go() {
    let s = sandbox();
    s.script("train", TRAINER);
    let submit = "slurm-submit --profile dino --retries 1 --wait -- bash -c";
    s.says(&format!("{submit} './train a'"), 2, "put {resume_args}");
    s.ok(&format!("{submit} './train {{resume_args}} a'"));
    assert_eq!(
        printed_arguments(&s),
        "--output_dir=RUN a\n--output_dir=RUN a"
    );
}

#[test]
fn a_users_profile_replaces_the_whole_built_in_one() {
    let s = sandbox();
    let config = "cargo-slurm slurm config --profile dino";
    let line = "default-arg = [\"--output_dir={run_dir}\"]  # built-in profile dino";
    assert!(s.ok(config).contains(line));
    s.says(config, 0, "built-in profiles: [dino, hydra-lightning, ");

    s.write("slurmline.toml", "[profile.dino]\nnodes = 2");
    let shown = s.ok(config);
    assert!(shown.contains("nodes = 2  # profile dino in"), "{shown}");
    assert!(!shown.contains("default-arg"), "{shown}");
    assert!(!shown.contains("TORCH"), "{shown}");
    s.says(config, 0, "built-in profiles: [hydra-lightning, ");
}

#[test]
fn an_unknown_profile_gets_the_names_of_the_built_in_ones() {
    let s = sandbox();
    let names = "built in: dino, hydra-lightning, nanogpt, timm, transformers";
    s.says("slurm-submit --profile other -- true", 2, names);
    let misspelled = "slurm-submit --profile transformer -- true";
    s.says(misspelled, 2, "did you mean `transformers`?");
}
