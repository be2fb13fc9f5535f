//! The network, and one step of its training.

use anyhow::Result;

use crate::group::Group;

const HIDDEN_UNITS: usize = 16;
/// Each hidden unit has an input weight, a bias and an output weight, in that order.
const WEIGHTS_PER_UNIT: usize = 3;
/// How many weights the network has.
pub const WEIGHTS: usize = WEIGHTS_PER_UNIT * HIDDEN_UNITS;
const BATCH_SIZE: u64 = 32;
const LEARNING_RATE: f32 = 0.2;
/// The seeds below this one are for the initial weights.
const FIRST_SAMPLE_SEED: u64 = 1000;

/// All that a checkpoint holds.
pub struct Model {
    /// How many steps it has been trained for.
    pub step: u64,
    /// The weights, unit by unit.
    pub weights: Vec<f32>,
}

/// What the ranks learned in one step, together.
pub struct StepResult {
    /// The mean loss of all ranks.
    pub loss: f32,
    /// Whether any rank was told to stop.
    pub stop: bool,
}

impl Model {
    /// The untrained network.
    pub fn new() -> Self {
        Self {
            step: 0,
            weights: (0..WEIGHTS as u64).map(noise).collect(),
        }
    }

    /// Learns from one batch on each rank.
    pub fn train_one_step(&mut self, group: &mut Group, wants_to_stop: bool) -> Result<StepResult> {
        let batch = self.step * u64::from(group.size) + u64::from(group.rank);
        let (mut message, loss) = self.gradient_and_loss(batch);
        // The wish to stop travels with the gradient, so that all ranks stop at the same step.
        message.push(loss);
        message.push(f32::from(wants_to_stop));
        group.sum(&mut message)?;

        let ranks = group.size as f32;
        for (weight, slope) in self.weights.iter_mut().zip(&message[..WEIGHTS]) {
            *weight -= LEARNING_RATE * slope / ranks;
        }
        self.step += 1;
        Ok(StepResult {
            loss: message[WEIGHTS] / ranks,
            stop: message[WEIGHTS + 1] > 0.0,
        })
    }

    /// The gradient of the squared error on one batch of `sin(3x)`, and the error itself.
    fn gradient_and_loss(&self, batch: u64) -> (Vec<f32>, f32) {
        let (units, _) = self.weights.as_chunks::<WEIGHTS_PER_UNIT>();
        let mut gradient = [[0.0; WEIGHTS_PER_UNIT]; HIDDEN_UNITS];
        let mut loss = 0.0;
        for sample in 0..BATCH_SIZE {
            let x = noise(FIRST_SAMPLE_SEED + batch * BATCH_SIZE + sample);
            let mut activations = [0.0; HIDDEN_UNITS];
            let mut prediction = 0.0;
            for (unit, [input_weight, bias, output_weight]) in units.iter().enumerate() {
                activations[unit] = (input_weight * x + bias).tanh();
                prediction += output_weight * activations[unit];
            }

            let error = prediction - (3.0 * x).sin();
            let scaled_error = error / BATCH_SIZE as f32;
            loss += error * scaled_error;
            for (unit, [_, _, output_weight]) in units.iter().enumerate() {
                let activation = activations[unit];
                let bias_slope = scaled_error * output_weight * (1.0 - activation * activation);
                gradient[unit][0] += bias_slope * x;
                gradient[unit][1] += bias_slope;
                gradient[unit][2] += scaled_error * activation;
            }
        }
        (gradient.concat(), loss)
    }
}

/// A number from -1 to 1 that depends only on `seed`.
fn noise(seed: u64) -> f32 {
    // The multipliers are those of the SplitMix64 generator.
    let mut mixed = (seed + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed = (mixed ^ (mixed >> 31)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let top_24_bits = mixed >> 40;
    top_24_bits as f32 / (1 << 23) as f32 - 1.0
}
