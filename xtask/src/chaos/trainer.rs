//! The trainers of the campaign: the toy trainer, made awkward in the ways that real ones are.

use fastrand::Rng;

/// How many ranks train.
const RANKS: u64 = 4;
/// How many steps they train for.
const STEPS: u64 = 120;
/// The steps from one periodic save to the next.
pub const SAVE_EVERY: u64 = 20;

/// The milliseconds that a whole save takes, with the pauses between its files.
const QUICK_SAVE: u64 = 400;
const SLOW_SAVE: u64 = 2000;

/// Which files a save writes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// A new numbered file.
    Numbered,
    /// One fixed name, overwritten.
    InPlace,
    /// A temporary name, renamed to a fixed one.
    Renamed,
    /// Two fixed names, overwritten one after the other.
    Pair,
    /// A new numbered directory, with a file from each rank.
    Shards,
}

/// What makes the trainer save and exit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Listener {
    /// Nothing does.
    Nothing,
    /// USR1.
    Usr1,
    /// Only TERM.
    Term,
    /// USR2, while it catches USR1 and trains on.
    Usr2BehindDecoy,
    /// `{stop_file}`.
    StopFile,
}

/// One trial's trainer.
#[derive(Clone, Copy, Debug)]
pub struct Trainer {
    /// Which files it saves.
    pub layout: Layout,
    /// How it can be warned.
    pub listener: Listener,
    /// Whether a save takes longer than the training between two saves.
    pub saves_slowly: bool,
    /// Whether it writes and reads data files with the extension of a checkpoint.
    pub has_data_files: bool,
    /// The milliseconds that a step takes.
    pub step_time: u64,
}

impl Layout {
    const ALL: [Self; 5] = [
        Self::Numbered,
        Self::InPlace,
        Self::Renamed,
        Self::Pair,
        Self::Shards,
    ];

    /// Whether a save destroys the one before it as it begins.
    pub fn overwrites(self) -> bool {
        matches!(self, Self::InPlace | Self::Pair)
    }

    /// How many files a save writes.
    pub fn files(self) -> u64 {
        match self {
            Self::Numbered | Self::InPlace | Self::Renamed => 1,
            Self::Pair => 2,
            Self::Shards => RANKS,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Numbered => "numbered",
            Self::InPlace => "in-place",
            Self::Renamed => "renamed",
            Self::Pair => "pair",
            Self::Shards => "shards",
        }
    }
}

impl Listener {
    const WITH_A_WAY: [Self; 4] = [
        Self::Usr1,
        Self::Term,
        Self::Usr2BehindDecoy,
        Self::StopFile,
    ];

    fn arguments(self) -> &'static str {
        match self {
            Self::Nothing => "",
            Self::Usr1 => "--handler",
            Self::Term => "--handler-on TERM",
            Self::Usr2BehindDecoy => "--decoy-on USR1 --handler-on USR2",
            Self::StopFile => "--stop-file {stop_file}",
        }
    }
}

impl Trainer {
    /// Draws a trainer. The layouts go by `turn`, so that even a short campaign has them all.
    pub fn draw(random: &mut Rng, turn: u64, step_time: u64) -> Self {
        // Half cannot be warned, as that is the commonest kind.
        let listener = if random.bool() {
            Listener::Nothing
        } else {
            Listener::WITH_A_WAY[random.usize(..Listener::WITH_A_WAY.len())]
        };
        Self {
            layout: Layout::ALL[turn as usize % Layout::ALL.len()],
            listener,
            saves_slowly: random.u8(..3) == 0,
            has_data_files: random.bool(),
            step_time,
        }
    }

    /// The milliseconds that a save takes.
    pub fn save_time(&self) -> u64 {
        if self.saves_slowly {
            SLOW_SAVE
        } else {
            QUICK_SAVE
        }
    }

    /// The milliseconds from the end of one periodic save to the end of the next.
    pub fn save_interval(&self) -> u64 {
        SAVE_EVERY * self.step_time + self.save_time()
    }

    /// The end of a line that submits it.
    pub fn command(&self) -> String {
        // Each file takes as long as each pause between two files.
        let file_time = self.save_time() / (2 * self.layout.files() - 1);
        let mut command = format!(
            "{} --step-time {} --layout {} --save-time {file_time} --file-pause {file_time} {}",
            Self::plain_command(),
            self.step_time,
            self.layout.name(),
            self.listener.arguments()
        );
        if self.has_data_files {
            command += " --predictions --cache-files 1";
        }
        command
    }

    /// The same for a trainer that reaches the same weights with no delay.
    pub fn plain_command() -> String {
        let ranks_per_node = RANKS / 2;
        format!(
            "-N 2 --ntasks-per-node {ranks_per_node} --resume-arg=--resume={{checkpoint}} \
             -- toy_trainer --out {{run_dir}} --steps {STEPS} --save-every {SAVE_EVERY}"
        )
    }
}
