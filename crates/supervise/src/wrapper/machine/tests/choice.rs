//! Which process is taken for the trainer.

use rustix::process::Signal;
use slurmline_core::options::WarnSignal;

use super::rig::{JVM, LOADER, NODE, Rig, TERM, USR1, USR2, process};
use crate::protocol::Order;
use crate::wrapper::machine::ProcessInfo;

const SPAWNED: &str = "python -c 'from multiprocessing.spawn import spawn_main'";
const FORK_SERVER: &str = "python -c 'from multiprocessing.forkserver import main'";

fn on(order: Order, tree: ProcessInfo) -> String {
    Rig::new(tree).order(order)
}

fn warn_with(signal: WarnSignal, tree: ProcessInfo) -> String {
    Rig::with_signal(tree, signal).order(Order::Warn)
}

fn trainer(caught: &[Signal]) -> ProcessInfo {
    process(2, "python t.py", caught)
}

#[test]
fn the_warning_passes_shells_and_launchers_and_stops_above_the_workers() {
    let trainer = trainer(&[USR2]).above(process(3, "python t.py", &[USR2]));
    let torchrun = process(12, "python /env/bin/torchrun t.py", &[USR2]).above(trainer);
    let uv = process(11, "uv run torchrun", &[USR1]).above(torchrun);
    let shell = process(10, "bash go.sh", &[USR1]).above(uv);
    assert_eq!(on(Order::Warn, shell), "USR2 to [2]");
}

#[test]
fn a_trainer_with_no_handler_gets_only_a_signal_that_was_named() {
    let catch_all = [USR1, Signal::VTALARM, Signal::XCPU];
    let tree = process(1, "bash go.sh", &catch_all).above(trainer(&[]));
    assert_eq!(on(Order::Warn, tree.clone()), "");
    assert_eq!(warn_with(WarnSignal::Usr1, tree), "USR1 to [2]");
}

#[test]
fn term_is_left_to_a_program_that_catches_it() {
    let trainer = trainer(&[TERM]).above(process(3, "python t.py", &[]));
    let tree = process(1, "bash go.sh", &[TERM]).above(trainer);
    assert_eq!(on(Order::Terminate, tree), "TERM to [1, 2]");
}

#[test]
fn no_order_signals_a_loader() {
    let with_faulthandler = [LOADER, &[Signal::ILL, Signal::ABORT]].concat();
    let loaders = [
        process(3, "python t.py", &[TERM, USR1]).named("pt_data_worker"),
        process(3, "python t.py", LOADER),
        process(3, "python t.py", &with_faulthandler),
        process(3, SPAWNED, LOADER),
        process(4, FORK_SERVER, &[Signal::CHILD]).above(process(3, FORK_SERVER, LOADER)),
    ];
    for loader in loaders {
        let tree = trainer(&[Signal::CHILD]).above(loader.with_cpu(90));
        assert_eq!(on(Order::Warn, tree.clone()), "");
        assert_eq!(on(Order::WarnWithTerm, tree.clone()), "");
        assert_eq!(on(Order::Evict, tree.clone()), "kill");
        assert_eq!(warn_with(WarnSignal::Term, tree.clone()), "TERM to [2]");
        for order in [Order::Terminate, Order::PassOnTerm] {
            let sent = on(order, tree.clone());
            assert!(
                sent.starts_with("TERM to [2") && !sent.contains('3'),
                "{sent}"
            );
        }
    }
}

#[test]
fn a_spawned_rank_with_faulthandler_is_no_loader() {
    let caught = [LOADER, &[Signal::ILL, Signal::ABORT]].concat();
    let tree = trainer(&[]).above(process(3, SPAWNED, &caught));
    assert_eq!(on(Order::WarnWithTerm, tree), "TERM to [3]");
}

#[test]
fn known_helpers_and_runtimes_are_left_alone() {
    let all = &[USR1, USR2, TERM];
    let helpers = [
        process(3, "rsync -a a b", all).above(process(4, "unknown-shell", all)),
        process(3, "/usr/bin/fuse-overlayfs -f", all),
        process(3, "hydra_pmi_proxy --control-port a:1", all),
        process(3, "java -jar spark.jar", JVM),
        process(3, "node server.js", NODE),
    ];
    for helper in helpers {
        let mut rig = Rig::new(trainer(&[]).above(helper));
        for order in [Order::Warn, Order::WarnAgain, Order::WarnWithTerm] {
            assert_eq!(rig.order(order), "");
        }
        assert_eq!(rig.signal(USR1) + &rig.signal(USR2), "");
        assert_eq!(rig.order(Order::Evict), "kill");
        assert_eq!(rig.reports, []);
    }
}

#[test]
fn what_a_trainer_starts_is_no_trainer_whatever_its_name() {
    let helper = process(3, "python upload.py", &[USR1, TERM]).with_cpu(5);
    let busy = trainer(&[]).with_cpu(90);
    let with_loader = trainer(&[]).above(process(4, "python t.py", LOADER));
    for trainer in [busy, with_loader] {
        let tree = trainer.above(helper.clone());
        assert_eq!(on(Order::Warn, tree.clone()), "");
        assert_eq!(on(Order::WarnWithTerm, tree), "");
    }
}

#[test]
fn a_script_that_only_starts_the_workers_is_a_launcher() {
    let worker = |pid| process(pid, "python worker.py", &[USR1, TERM]).with_cpu(90);
    let launcher = |caught| {
        trainer(caught)
            .with_cpu(5)
            .above(worker(3))
            .above(worker(4))
    };
    assert_eq!(on(Order::Warn, launcher(&[])), "USR1 to [3, 4]");
    assert_eq!(
        warn_with(WarnSignal::Term, launcher(&[TERM])),
        "TERM to [3, 4]"
    );
}

#[test]
fn workers_that_share_their_parents_handler_are_tried_after_it_if_they_do_the_work() {
    for (parents_cpu, expected) in [(5, "USR1 to [3]"), (80, "")] {
        let worker = process(3, SPAWNED, &[USR1]).with_cpu(90);
        let mut rig = Rig::new(trainer(&[USR1]).with_cpu(parents_cpu).above(worker));
        assert_eq!(rig.order(Order::Warn), "USR1 to [2]");
        assert_eq!(rig.order(Order::WarnAgain), expected);
    }
}

#[test]
fn a_named_term_passes_launchers_and_spares_the_containers_file_system() {
    let launch = "python -u -m deepspeed.launcher.launch t.py";
    let deepspeed = process(11, "python /env/bin/deepspeed t.py", &[TERM])
        .above(process(12, launch, &[TERM]).above(trainer(&[TERM])));
    assert_eq!(warn_with(WarnSignal::Term, deepspeed), "TERM to [2]");

    let container = process(11, "'Apptainer runtime parent: a.sif'", &[])
        .above(process(12, "/usr/libexec/squashfuse_ll -f", &[TERM]))
        .above(trainer(&[TERM]));
    assert_eq!(
        warn_with(WarnSignal::Term, container.clone()),
        "TERM to [2]"
    );
    assert_eq!(on(Order::Terminate, container), "TERM to [11, 2]");
}

#[test]
fn a_runtime_that_is_the_trainer_gets_a_named_signal_or_one_that_is_not_its_own() {
    let below_shell = |tree| process(1, "bash go.sh", &[]).above(tree);
    let java = below_shell(process(2, "java Train", JVM));
    assert_eq!(on(Order::Warn, java.clone()), "");
    assert_eq!(on(Order::Evict, java.clone()), "TERM to [2]");
    assert_eq!(warn_with(WarnSignal::Term, java), "TERM to [2]");

    let node = below_shell(process(2, "node t.js", &[NODE, &[USR2]].concat()));
    assert_eq!(on(Order::Warn, node.clone()), "USR2 to [2]");
    assert_eq!(warn_with(WarnSignal::Usr1, node), "USR1 to [2]");
}

#[test]
fn a_scripts_trap_for_term_is_not_that_of_the_trainer_below_it() {
    let script = process(1, "bash go.sh", &[TERM]);
    let tree = script.clone().above(trainer(&[]).with_cpu(90));
    assert_eq!(on(Order::WarnWithTerm, tree), "");
    let tree = script.above(process(2, "sleep 1", &[]));
    assert_eq!(on(Order::WarnWithTerm, tree), "TERM to [1]");
}
