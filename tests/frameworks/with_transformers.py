"""A tiny Hugging Face Trainer job that knows nothing of slurmline."""

import time

import transformers


class Slowly(transformers.TrainerCallback):
    def on_train_begin(self, args, state, control, **_):
        print(f"starts at step {state.global_step}")
        # Too slow to finish in one time limit, and quick once resumed, however busy the machine is.
        self.pause = 0.2 if state.global_step == 0 else 0

    def on_step_end(self, *_, **__):
        time.sleep(self.pause)


parser = transformers.HfArgumentParser(transformers.TrainingArguments)
parser.set_defaults(max_steps=250, use_cpu=True, disable_tqdm=True, report_to="none")
(args,) = parser.parse_args_into_dataclasses()
config = transformers.GPT2Config(vocab_size=16, n_positions=8, n_embd=8, n_layer=1, n_head=1)
samples = [{"input_ids": [1, 2, 3], "labels": [1, 2, 3]}] * 64
model = transformers.GPT2LMHeadModel(config)
trainer = transformers.Trainer(model, args, train_dataset=samples, callbacks=[Slowly()])
trainer.train(resume_from_checkpoint=args.resume_from_checkpoint)
