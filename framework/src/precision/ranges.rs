//! The values that a layer has met, and the grid of codes that suits them.

use super::layer::Form;

/// A bucket holds the floats that agree in all but these low bits, and so differ by 3% at most.
const IGNORED_BITS: u32 = 18;
/// The ranges that are tried are each this share of the one before.
const SHRINKING: f32 = 0.95;
const TRIES: i32 = 60;

/// How the range of a value is chosen from its samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Calibration {
    /// From the least to the largest.
    MinMax,
    /// Outliers are clipped, as far as that lowers the squared error of all values together.
    #[default]
    Clipped,
}

/// How often each bucket was met, and the extremes with zero.
pub(super) struct Histogram {
    counts: Vec<u64>,
    range: [f32; 2],
}

impl Histogram {
    pub fn new() -> Self {
        Self { counts: vec![0; 1 << (32 - IGNORED_BITS)], range: [0.0; 2] }
    }

    /// Values that are not finite make the range so.
    pub fn add(&mut self, values: &[f32]) {
        let [mut low, mut high] = self.range;
        for &value in values {
            self.counts[(value.to_bits() >> IGNORED_BITS) as usize] += 1;
            (low, high) = (low.min(value), if value.is_nan() { f32::INFINITY } else { high.max(value) });
        }
        self.range = [low, high];
    }

    /// `None` if no grid holds the values.
    pub fn form(&self, calibration: Calibration) -> Option<Form> {
        let ([low, high], tries) = (self.range, if calibration == Calibration::MinMax { 1 } else { TRIES });
        let grid = |shrunk: i32| {
            let reach = high.max(-low) * SHRINKING.powi(shrunk);
            let (low, high) = (low.max(-reach), high.min(reach));
            let scale = (high - low) / 255.0;
            (scale, (-low / scale).round())
        };
        let grids = (0..tries).map(grid).map(|grid| (self.error(grid), grid));
        let (_, (scale, zero)) = grids.min_by(|a, b| a.0.total_cmp(&b.0))?;
        ((high - low).is_finite() && scale.is_normal()).then_some(Form::Static { scale, zero: zero as u8 })
    }

    /// The squared error to expect from rounding and clipping.
    fn error(&self, (scale, zero): (f32, f32)) -> f64 {
        let error = |(bucket, &count): (usize, &u64)| {
            let middle = f32::from_bits((bucket as u32) << IGNORED_BITS | 1 << (IGNORED_BITS - 1))
                .max(self.range[0])
                .min(self.range[1]);
            let clipped = middle - middle.max(-zero * scale).min((255.0 - zero) * scale);
            count as f64 * (f64::from(clipped).powi(2) + f64::from(middle).powi(2).min(f64::from(scale).powi(2) / 12.0))
        };
        self.counts.iter().enumerate().filter(|(_, count)| **count > 0).map(error).sum()
    }
}
