//! Each trainer's saves, with any step numbers, beside any data, and cut at any point.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use slurmline_checkpoint::NoCheckpoint;
use slurmline_core::report::Silent;

use crate::fixture::{chosen, search};
use crate::samples::{Write, build, listing, shows_cuts, writes};

const NEVER: usize = usize::MAX;

/// For each trainer: the checkpoint to resume from; what a save writes, up to the file that makes
/// it usable; and how many files a first save needs before it can be told from another trainer's
/// whole one. `N` stands for the step, and `PAD` for the step in seven digits.
#[rustfmt::skip]
const TRAINERS: &[(&str, &str, usize)] = &[
    ("model_PAD.pth", "model_PAD.pth", 0),
    ("epoch_N.pth", "epoch_N.pth", 0),
    ("N-0.31.keras", "N-0.31.keras", 0),
    ("model.N-0.31.h5", "model.N-0.31.h5", 0),
    ("Nepoch.pth", "Nepoch.pth", 0),
    ("checkpoint-N.pth.tar", "checkpoint-N.pth.tar", 0),
    ("l/checkpoints/epoch=3-step=N.ckpt", "l/checkpoints/epoch=3-step=N.ckpt", 0),
    ("ckpt_N.pkl", "ckpt_N.pkl", 0),
    ("state-N.npz", "state-N.npz", 0),
    ("step_N.safetensors", "step_N.safetensors", 0),
    ("model_N.pt", "model_N.pt optimizer_N.pt", NEVER),
    ("model_N.pt", "optim_N.pt model_N.pt", 0),
    ("unet_N.pt", "vae_N.pt unet_N.pt", NEVER),
    ("modelPAD.pt", "modelPAD.pt optPAD.pt ema_0.9999_PAD.pt", NEVER),
    ("G_N.pth", "G_N.pth D_N.pth", NEVER),
    ("ckpt_stepN_rank0.pt", "ckpt_stepN_rank0.pt ckpt_stepN_rank1.pt", NEVER),
    ("model_phaseN.torch", "model_phaseN_shard0.torch model_phaseN_shard1.torch model_phaseN.torch", 0),
    ("rl_model_N_steps.zip", "rl_model_N_steps.zip rl_model_replay_buffer_N_steps.pkl \
      rl_model_vecnormalize_N_steps.pkl", NEVER),
    ("checkpoint/step-N", "checkpoint/step-N/{__0_0.distcp,__1_0.distcp,.metadata}", 0),
    ("checkpoints/checkpoint_N", "checkpoints/checkpoint_N/{model.safetensors,optimizer.bin,\
      scheduler.bin,random_states_0.pkl}", 2),
    ("checkpoint-N", "checkpoint-N/{unet/config.json,unet/diffusion_pytorch_model.safetensors,\
      optimizer.bin,scheduler.bin,random_states_0.pkl}", 0),
    ("checkpoint-N", "checkpoint-N/{config.json,model.safetensors,training_args.bin,optimizer.pt,\
      scheduler.pt,rng_state.pth,trainer_state.json}", 0),
    ("checkpoint-N", "checkpoint-N/{model.pt,optimizer.pt}", NEVER),
    ("step_N", "step_N/{model_N.pt,optimizer_N.pt}", NEVER),
    ("step_N", "step_N/{shard_0.pt,shard_1.pt}", NEVER),
    ("g--val_loss=2.10-step=N-consumed_samples=N.0-last",
     "g--val_loss=2.10-step=N-consumed_samples=N.0-last/{weights/common.pt,weights/__0_0.distcp,\
      weights/.metadata,weights/metadata.json}", 0),
    ("save/CKPT+2026-01-05+N-00-00+00", "save/CKPT+2026-01-05+N-00-00+00/{CKPT.yaml,model.ckpt,\
      counter.ckpt,dataloader.ckpt,brain.ckpt}", 0),
    ("global_step_N", "global_step_N/{actor/model_world_size_2_rank_0.pt,\
      actor/model_world_size_2_rank_1.pt,actor/optim_world_size_2_rank_0.pt,data.pt} \
      latest_checkpointed_iteration.txt=>N", 0),
    ("global_stepN", "global_stepN/{mp_rank_00_model_states.pt,zero_pp_rank_0_optim_states.pt} \
      latest=>global_stepN", NEVER),
    ("iter_PAD", "iter_PAD/{mp_rank_00/model_optim_rng.pt,mp_rank_01/model_optim_rng.pt} \
      latest_checkpointed_iteration.txt=>N", 0),
];

const DATA: &[&str] = &[
    "",
    "eval/preds_epochN.pt",
    "preds/epoch_N.pt",
    "samples/step_N/0.pt",
    "samples/step_N.pt",
    "cache/N.pt",
    "embeddings/epoch_N.safetensors",
    "shards/shard_N.pt",
    "data/train/PAD.pt",
    "features_N.pt",
    "eval/checkpoint-N/preds.pt",
    "plots/epoch_N/a.png",
    "logs/events.out.tfevents.N.node",
];

fn numbered(text: &str, step: u32) -> String {
    let text = text.replace("PAD", &format!("{step:07}"));
    text.replace('N', &step.to_string())
}

/// `save` as a kill leaves it: `whole` files, and then maybe the start of the next one.
fn cut(mut save: Vec<Write>, whole: usize, within: Option<Index>) -> Vec<Write> {
    let next = save[whole].clone();
    let is_last = whole + 1 == save.len();
    save.truncate(whole);
    if let (Write::File(name, contents), Some(within)) = (next, within)
        && (shows_cuts(&name) || (!is_last && name.ends_with(".json")))
    {
        let length = within.index(contents.len());
        save.push(Write::File(name, contents[..length].to_vec()));
    }
    save
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        cases: 600,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_last_whole_save_is_chosen_and_never_moved(
        (answer, save, recognized_after) in select(TRAINERS),
        data in select(DATA),
        first in prop_oneof![0..12u32, 90..101u32, 1000..100_000u32],
        interval in prop_oneof![Just(1), 2..1000u32],
        saves in 0..4u32,
        at: Index,
        within: Option<Index>,
    ) {
        let mut all = Vec::new();
        for step in (0..saves).map(|index| first + index * interval) {
            all.extend(writes(&numbered(&format!("{save} {data} |"), step)));
        }
        let last = writes(&numbered(save, first + saves * interval));
        let whole = at.index(last.len());
        let last = cut(last, whole, within);
        let is_cut_inside = last.len() > whole;
        // A save that lacks only its pointer is whole, and may be used or not.
        let lacks_only_pointer = save.contains("=>")
            && whole + 1 == writes(save).len();
        all.extend(last);
        let dir = build(&all);

        if saves == 0 {
            if is_cut_inside || (whole >= recognized_after && !lacks_only_pointer) {
                prop_assert_eq!(chosen(&dir), "", "{}", listing(&dir));
            }
            if let Err(error) = search(&dir).repair(&Silent) {
                prop_assert!(error.is::<NoCheckpoint>());
            }
            return Ok(());
        }
        let expected = numbered(answer, first + (saves - 1) * interval);
        prop_assert_eq!(chosen(&dir), expected.as_str(), "{}", listing(&dir));
        let inventory = search(&dir).repair(&Silent).unwrap();
        prop_assert!(inventory.incomplete().is_empty());
        prop_assert_eq!(chosen(&dir), expected);
        prop_assert_eq!(search(&dir).full_inventory().unwrap().complete.len(), saves as usize);
    }
}
