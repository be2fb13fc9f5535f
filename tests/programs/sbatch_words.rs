//! What people type who come from sbatch, with no Slurm in reach.

use crate::sandbox;

/// The kinds of header that public training scripts have. `|` separates lines.
const HEADERS: [&str; 6] = [
    "-o a.out|--gres=gpu:2|-w n1|--cpus-per-task=16|--reservation r|--licenses=x:2",
    "--nodes=1|--ntasks=1|--mem=0|--time=15|--gres=gpu:a100:4|--exclusive|--requeue",
    "--nodes 3|--gres=gpu:4|--cpus-per-gpu=4|--wait-all-nodes=1|--hint=nomultithread",
    "--mem=80GB|-d singleton|--open-mode truncate|--constraint=\"gpu_mem:80gb\"|--export=ALL",
    "--gpus=h100:1|-t 2-00:00|--array=0-19:5|--signal=SIGUSR1@90|-e %J.err",
    "--ntasks=4|--nodes=4|--gpus-per-task=8|--mail-type=END|--mail-type=FAIL|--tasks-per-node 1",
];

#[test]
fn options_are_taken_as_flags_and_as_directives() {
    let s = sandbox();
    s.fake("sbatch", "exit 1");
    for header in HEADERS {
        s.ok(&format!(
            "slurm-submit --dry-run {} true",
            header.replace('|', " ")
        ));
        s.script(
            "job",
            &format!("#SBATCH {}", header.replace('|', "\n#SBATCH ")),
        );
        s.ok("slurm-submit --dry-run job");
    }
    let mail = s.ok("slurm-submit --dry-run --mail-user a@b true");
    assert!(mail.contains("END,FAIL"), "{mail}");
    s.says("slurm-submit --dry-run -G 4 true", 0, "4 tasks, 4 GPUs");
    s.says("slurm-submit --dry-run job", 0, "--checkpoint-dir");
}

#[test]
fn a_mistake_is_named_with_its_place_and_a_suggestion() {
    let s = sandbox();
    s.says(
        "slurm-submit --reservaton r true",
        2,
        "did you mean --reservation?",
    );
    s.says("slurm-submit --lr 1 true", 2, "go after its command");
    for (line, words) in [
        ("--partiton=a", "did you mean `--partition`?"),
        ("-J my job", "job:2: `job` is no option"),
        ("-J 'a", "job:2: a quote is not closed"),
        ("-t soon", "job:2: invalid --time"),
        ("hetjob", "not supported"),
    ] {
        s.script("job", &format!("#SBATCH {line}"));
        s.says("slurm-submit job", 2, words);
    }
}

#[test]
fn a_command_needs_no_dashes_and_keeps_its_own_flags() {
    let s = sandbox();
    let id = s.ok("slurm-submit --wait -t 5 -J a printf %s, --time 1 -- -h");
    assert_eq!(s.output(&id), "--time,1,--,-h,");
    let id = s.ok("slurm-sweep a=1 b=2 -- printf %s, --{params} | slurm-submit - --wait");
    assert_eq!(s.output(&id), "--a=1,--b=2,");
}

#[test]
fn a_launcher_is_refused_as_the_command_and_named_inside_a_script() {
    let s = sandbox();
    let submit = "slurm-submit --dry-run --ntasks-per-node 4";
    for launcher in [
        "mpirun -np 4",
        "mpiexec",
        "horovodrun",
        "composer",
        "fabric run",
        "tune run",
        "ds",
    ] {
        s.says(
            &format!("{submit} {launcher} train.py"),
            2,
            "its own workers",
        );
        s.script("go.sh", &format!("cd .; A=1 {launcher} train.py"));
        s.says(&format!("{submit} ./go.sh"), 0, "its own workers");
    }
    s.script("go.sh", "srun python train.py");
    s.says(&format!("{submit} bash go.sh"), 0, "calls srun");
    s.script("go.sh", "#SBATCH -N 2\npython train.py");
    s.says(&format!("{submit} bash go.sh"), 0, "leave out `bash`");
}

#[test]
fn places_that_cannot_serve_are_pointed_out() {
    let s = sandbox();
    s.says("mkdir logs; slurm-submit -o logs true", 2, "is a directory");
    s.says(
        "slurm-sweep x=1,2 -- true {x} | slurm-submit --dry-run --checkpoint-dir $PWD/logs",
        0,
        "each other's checkpoints",
    );
}

#[test]
fn only_a_script_that_needs_our_requeue_is_asked_where_it_saves() {
    let s = sandbox();
    s.script("plain", "#SBATCH -t 5\ntrue")
        .script("own", "#SBATCH -t 5\nscontrol requeue $SLURM_JOB_ID");
    for (arguments, is_asked) in [
        ("plain", true),
        ("own", false),
        ("--no-requeue plain", false),
    ] {
        let said = s.stderr(&format!("slurm-submit --dry-run {arguments}"), 0);
        assert_eq!(said.contains("--checkpoint-dir"), is_asked, "{said}");
    }
}

#[test]
fn a_decimal_comma_and_a_row_of_totals_are_pointed_out() {
    let s = sandbox();
    s.write("t.csv", "model;lr\na;0,001\nTotal;1\n");
    let said = s.stderr("slurm-sweep --table t.csv -- true {params}", 0);
    assert!(
        said.contains("`0,001` in row 1, column `lr`") && said.contains("`Total` in row 2"),
        "{said}"
    );
    s.write("t.csv", "reduce,lr\nsum,0.1\nmean,1\n");
    assert_eq!(
        s.stderr("slurm-sweep --table t.csv -- true {params}", 0),
        ""
    );
}

#[test]
fn code_that_resolves_its_own_path_stays_in_its_own_view() {
    let s = sandbox();
    s.write("pyproject.toml", "")
        .write("data/x", "input")
        .write(".gitignore", "data");
    // It stands for Python, which the sandbox lacks.
    s.script(
        "src/utils/root.py",
        "# Path(__file__).resolve()
         file=$(/usr/bin/readlink -f $0); cd ${file%/*}/../..; cat data/x; echo > written",
    );
    let id = s.ok("slurm-submit --snapshot --link data --wait bash -c src/utils/root.py");
    assert_eq!(s.output(&id), "input");
    assert_eq!(
        s.ok("find . -name written"),
        format!("./runs/{id}/code/written")
    );
}
