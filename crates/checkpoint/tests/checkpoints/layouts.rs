//! The directories that real trainers leave. See [`layout`] for how they are written here.

use slurmline_checkpoint::{Pattern, Search, Verdict};
use slurmline_core::report::Silent;

use crate::fixture::{chosen, search, write};
use crate::samples::{layout, listing};

const HF: &str = "{config.json,model.safetensors,optimizer.pt,rng_state.pth,trainer_state.json}";
const DCP: &str = "{__0_0.distcp,__1_0.distcp,.metadata}";
const ORBAX: &str = "{_CHECKPOINT_METADATA,_METADATA,manifest.ocdbt,d/0a1b}";

fn expand(text: &str) -> String {
    let text = text.replace("HF", HF).replace("DCP", DCP);
    text.replace("ORBAX", ORBAX)
}

#[track_caller]
fn assert_chosen(cases: &[(&str, &str)]) {
    let mut wrong = Vec::new();
    for (expected, text) in cases {
        let found = chosen(&layout(&expand(text)));
        if found != *expected {
            wrong.push(format!("{found:?} and not {expected:?} in {text}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// The trainers that write one numbered checkpoint after another are in `cuts.rs`.
#[test]
#[rustfmt::skip]
fn each_framework_is_resumed_from_its_latest_save() {
    assert_chosen(&[
        ("checkpoint-10.pth.tar", "checkpoint-9.pth.tar model_best.pth.tar | last.pth.tar checkpoint-10.pth.tar"),
        ("last.pth.tar", "checkpoint-9.pth.tar | last.pth.tar | tmp.pth.tar"),
        ("recovery-4-10.pth.tar", "recovery-3-900.pth.tar | recovery-4-10.pth.tar"),
        ("epoch_10.pth", "epoch_9.pth | epoch_10.pth last_checkpoint=>@/epoch_10.pth | best_mAP_epoch_10.pth!"),
        ("backup/latest.weights.h5", "backup/{latest.weights.h5,training_metadata.json}"),
        ("", "backup/latest.weights.h5"),
        ("out/ckpt.pt", "out/ckpt.pt"),
        ("checkpoint.pth", "9epoch.pth valid.acc.best.pth->9epoch.pth | checkpoint.pth 10epoch.pth latest.pth->10epoch.pth"),
        ("rl_model_100_steps.zip", "rl_model_90_steps.zip | rl_model_100_steps.zip best_model.zip"),
        ("checkpoint_1000", "checkpoint_900 | checkpoint_1000 | checkpoint_tmp"),
        ("checkpoint_1000", "checkpoint_900/ORBAX | checkpoint_1000/ORBAX | checkpoint_1100.orbax-checkpoint-tmp-0/ORBAX"),
        ("md.cpt", "md.tpr md_prev.cpt | md.cpt md.log"),
        ("last-v1.ckpt", "last.ckpt | last-v1.ckpt"),
        ("checkpoint-20", "checkpoint-10/HF | checkpoint-20/HF model.safetensors trainer_state.json"),
        ("checkpoint-10", "checkpoint-10/HF | tmp-checkpoint-20/HF"),
        ("g-step=1", "g-step=1/DCP | g-step=2-unfinished=> g-step=2/DCP"),
        ("g-step=1.ckpt", "g-step=1.ckpt | g-step=2-unfinished=> g-step=2.ckpt"),
        ("step-1.ckpt", "step-1.ckpt/DCP | last.ckpt/{__1_0.distcp,.metadata} | last.ckpt/__0_0.distcp"),
        ("", "checkpoints/checkpoint_0/model.safetensors"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_name_that_says_checkpoint_outranks_a_number_and_data_is_none() {
    assert_chosen(&[
        ("checkpoint.pth", "checkpoint.pth eval/preds_epoch1.pt"),
        ("checkpoint.pth", "checkpoint.pth attention_3.pt 00017.pt"),
        ("model_100.pt", "model_100.pt logs/2026-01-05/train.log logs/latest->2026-01-05"),
        ("runs/a/last.pt", "runs/a/last.pt runs/latest->a"),
        ("resnet_epoch3.pt", "resnet_epoch3.pt model.pt best.pt"),
        ("model.pt", "model.pt features.pt cache/last_tokens.pt"),
        ("", "preds_epoch1.pt samples/step_5.pt data/1.pt"),
        ("synthetic_data/step_5.pt", "synthetic_data/step_5.pt synthetic_data/best.pt"),
        ("data/checkpoints/500.pt", "data/checkpoints/500.pt data/7.pt"),
        ("step_40", "step_40/{shard_0.pt,shard_1.pt} | gpt_50.pt"),
        ("", "embeddings/checkpoint-40/{shard_0.pt,shard_1.pt}"),
        ("run1_tmp/ckpt.pt", "run1_tmp/ckpt.pt"),
        ("last/model.pt", "last/{model.pt,optimizer.pt} best/{model.pt,optimizer.pt}"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_checkpoint_that_is_still_being_saved_outranks_numbered_weights() {
    assert_chosen(&[
        ("checkpoint.pth", "checkpoint.pth | policy_45.pt"),
        ("last.pt", "policy_45.pt | last.pt | policy_90.pt"),
        ("model_500.pt", "checkpoint.pth | model_400.pt | model_500.pt"),
        ("model_5.pt", "checkpoint.pth | model_5.pt optimizer_5.pt"),
        ("model_5.pth", "checkpoint.pth | model_5.pth"),
        ("step_5.pt", "checkpoint.pth | step_5.pt"),
        ("policy_45.pt", "checkpoint.pth | policy_45.pt last_checkpoint=>policy_45.pt"),
    ]);
}

#[test]
#[rustfmt::skip]
fn slots_dates_and_steps_within_an_epoch_have_their_own_order() {
    assert_chosen(&[
        ("ckpt_0.pt", "ckpt_1.pt | ckpt_0.pt"),
        ("ckpt_1.pt", "ckpt_0.pt | ckpt_1.pt"),
        ("ckpt_9.pt", "ckpt_9.pt | ckpt_0.pt"),
        ("ckpt_2026-01-06_01-00-00.pt", "ckpt_2026-01-05_23-59-59.pt | ckpt_2026-01-06_01-00-00.pt"),
        ("epoch_2_iter_10.pt", "epoch_2_iter_10.pt | epoch_1_iter_900.pt"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_missing_file_is_no_proof_where_the_trainer_does_not_always_write_it() {
    assert_chosen(&[
        ("checkpoint-2000", "checkpoint-1000/{config.json,model.safetensors} | checkpoint-2000/{config.json,model.safetensors}"),
        ("ckpt-20", "ckpt-10/model.pt | ckpt-10/converted.bin ckpt-20/model.pt"),
        ("ckpt-20", "ckpt-10/{model.pt,preds.pt,sample.png,eval_results.json} | ckpt-20/model.pt"),
        ("model_30.pt", "model_10.pt | model_20.pt optimizer_20.pt | model_30.pt"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_word_for_data_may_describe_a_model_or_an_experiment() {
    assert_chosen(&[
        ("image_classifier.pt", "image_classifier.pt"),
        ("data2vec_last.pt", "data2vec_last.pt"),
        ("img2img_epoch5.pt", "stats.pt img2img_epoch5.pt"),
        ("text_embedding_latest.pth", "text_embedding_latest.pth"),
        ("image_classifier_epoch5.pt", "image_classifier_epoch5.pt vocab.pt"),
        ("runs/eval_ablation/epoch_5.pt", "runs/eval_ablation/epoch_5.pt vocab.pt"),
        ("text2image/step_5", "text2image/step_5/model.pt"),
        ("epoch_5", "epoch_5/image_proj.pt"),
        ("step_5", "step_5/embedding.pt"),
        ("ckpt-4", "ckpt-4/learned_embeds.bin | ckpt-5/learned_embeds.bin!"),
        ("ckpt-4", "ckpt-4/{unet.pt,image_proj.pt} | ckpt-5/unet.pt ckpt-5/image_proj.pt!"),
        ("checkpoint_with_optimizer.pt", "checkpoint_with_optimizer.pt model.pt"),
        // Such a name may still be data.
        ("", "epoch_5/pred_masks.npy"),
        ("ckpt-5", "ckpt-4/{unet.pt,eval_cifar.json,sample_grid.pt} | ckpt-5/unet.pt"),
        ("step_4.pt", "step_4.pt | eval_cifar/step_5.pt sample_grid_5.pt sample_grid_last.pt"),
        ("model.pt", "model.pt features_resnet_5.pt eval_cifar_preds_5.pt cifar_data/5.pt"),
    ]);
}

#[test]
fn fixed_names_of_different_saves_come_last_and_are_not_moved() {
    let text = "last/{model.pt,optimizer.pt} | last/model.pt";
    let alone = layout(text);
    let inventory = search(&alone).repair(&Silent).unwrap();
    let checkpoint = inventory.chosen().unwrap();
    assert!(checkpoint.has_fixed_name() && checkpoint.may_mix_saves());
    assert_eq!(checkpoint.verdict, Verdict::Unknown);
    assert_eq!(checkpoint.files().len(), 2);
    assert_eq!(listing(&alone), "last/model.pt last/optimizer.pt");

    assert_chosen(&[
        ("gpt_5.pt", &format!("gpt_5.pt {text}")),
        ("step_5.pt", "step_5.pt last.pt optimizer.pt!"),
        ("step_5.pt", "step_5.pt last_rank1.pt | last_rank0.pt"),
    ]);
}

#[test]
fn a_glob_chooses_the_newest_step_and_not_the_best_or_a_temporary_file() {
    let zips = "a_9_steps.zip | a_10_steps.zip best_model.zip";
    let flax = "checkpoint_9 | checkpoint_10 | checkpoint_tmp";
    for (glob, text, expected) in [
        ("*.zip", zips, "a_10_steps.zip"),
        ("best_*.zip", zips, "best_model.zip"),
        ("checkpoint_*", flax, "checkpoint_10"),
        ("checkpoint_tmp", flax, "checkpoint_tmp"),
        (
            "samples/*.pt",
            "samples/9.pt samples/10.pt",
            "samples/10.pt",
        ),
    ] {
        let dir = layout(text);
        let search = Search {
            pattern: Some(Pattern::new(glob).unwrap()),
            ..search(&dir)
        };
        let inventory = search.inventory().unwrap();
        assert_eq!(inventory.chosen().unwrap().path, dir.path().join(expected));
    }
}

#[test]
fn each_new_save_is_progress() {
    let keras = (1..=11).map(|epoch| format!("{epoch:02}-0.{}.keras", 50 - epoch));
    let mut cases = vec![keras.collect::<Vec<_>>()];
    for names in [
        "ckpt_0.pt ckpt_1.pt ckpt_0.pt ckpt_1.pt",
        "ckpt_1.pt ckpt_2.pt ckpt_3.pt",
        "epoch_1_iter_900.pt epoch_2_iter_900.pt epoch_3_iter_10.pt",
    ] {
        cases.push(names.split(' ').map(String::from).collect());
    }
    for names in cases {
        let dir = layout("");
        let mut mark = None;
        for (second, name) in (1000..).zip(&names) {
            write(&dir.path().join(name), "weights", second);
            let inventory = search(&dir).inventory().unwrap();
            assert!(inventory.advanced_since(mark.as_ref()), "{name}");
            mark = inventory.mark();
            assert!(!inventory.advanced_since(mark.as_ref()), "{name}");
        }
    }
}

#[test]
fn the_latest_save_is_cut_only_if_nothing_usable_came_after_it() {
    for (text, expected) in [
        ("step_1.pt | step_2.pt!", true),
        ("ckpt.pt!", true),
        ("last.pt! | step_2.pt", false),
        ("step_1.pt preds_1.pt!", false),
        ("", false),
    ] {
        let inventory = search(&layout(text)).inventory().unwrap();
        assert_eq!(inventory.latest_save_is_cut(), expected, "{text}");
    }
}
