//! `log:LO..HI` and `uniform:LO..HI`: the real numbers that a random sweep draws from.

use anyhow::Result;

use crate::usage_error;

/// The digits of a drawn number, beyond those that all numbers of its interval share.
const SIGNIFICANT_DIGITS: usize = 4;
/// An `f64` has no more.
const MAX_DIGITS: usize = 16;

/// The numbers between two bounds.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    low: f64,
    high: f64,
    /// Each factor of ten is as likely as any other.
    is_logarithmic: bool,
}

impl Interval {
    /// `None` if `text` has neither prefix.
    pub fn parse(text: &str) -> Option<Result<Self>> {
        match text.split_once(':')? {
            ("log", bounds) => Some(Self::between(bounds, true, text)),
            ("uniform", bounds) => Some(Self::between(bounds, false, text)),
            _ => None,
        }
    }

    /// The number at `fraction` of the way, rounded so that it fits in a name.
    pub fn at(self, fraction: f64) -> String {
        let Self { low, high, .. } = self;
        let number = if self.is_logarithmic {
            (low.ln() + fraction * (high.ln() - low.ln())).exp()
        } else {
            low * (1.0 - fraction) + high * fraction
        };
        let shared_digits = (low.abs().max(high.abs()) / (high - low)).log10().round() as usize;
        let decimals = (SIGNIFICANT_DIGITS + shared_digits).min(MAX_DIGITS) - 1;
        let rounded: f64 = format!("{number:.decimals$e}").parse().unwrap_or(number);
        // With no exponent: YAML 1.1, and so many a trainer, takes `1e-3` for text.
        rounded.clamp(low, high).to_string()
    }

    fn between(bounds: &str, is_logarithmic: bool, text: &str) -> Result<Self> {
        let number = |text: &str| text.trim().parse::<f64>().ok().filter(|it| it.is_finite());
        let (low, high) = bounds.split_once("..").unwrap_or_default();
        // `0...5` may be from 0 to .5 or from 0. to 5.
        let (Some(low), Some(high), false) = (number(low), number(high), bounds.contains("..."))
        else {
            usage_error!(
                "`{text}` is not an interval",
                hint = "write it like log:1e-5..1e-2 or uniform:0..0.5; as text, it needs a \\. for a dot"
            );
        };
        if low >= high {
            usage_error!(
                "`{text}` holds no numbers",
                hint = "put the lower bound first"
            );
        }
        if is_logarithmic && low <= 0.0 {
            usage_error!(
                "`{text}` starts at or below zero, which has no logarithm",
                hint = "start at a small number, as in 0,log:1e-6..1e-2, or use uniform:"
            );
        }
        Ok(Self {
            low,
            high,
            is_logarithmic,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn interval(text: &str) -> Interval {
        Interval::parse(text).unwrap().unwrap()
    }

    #[test]
    fn the_middle_is_that_of_its_scale_and_is_short() {
        assert_eq!(interval("log:1e-5..1e-1").at(0.5), "0.001");
        assert_eq!(interval("uniform:-1..2").at(0.123456), "-0.6296");
        assert_eq!(interval("uniform:0.999..0.9999").at(0.123456), "0.9991111");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(512))]

        #[test]
        fn a_draw_is_a_plain_number_within_the_bounds(
            kind in "log|uniform", low in 1e-9..1e6, width in 1e-6..1e6, fraction in 0.0..1.0,
        ) {
            let high: f64 = low + width;
            let text = interval(&format!("{kind}:{low:e}..{high}")).at(fraction);
            prop_assert!(!text.contains('e'));
            prop_assert!((low..=high).contains(&text.parse().unwrap()));
        }

        #[test]
        fn whatever_is_accepted_gives_numbers(text in "(log|uniform):[-0-9.e]{0,7}\\.\\.[-0-9.einfa]{0,7}") {
            if let Some(Ok(interval)) = Interval::parse(&text) {
                prop_assert!(interval.at(0.3).parse::<f64>().unwrap().is_finite());
            }
        }
    }
}
