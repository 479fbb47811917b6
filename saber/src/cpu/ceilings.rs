//! Measures the most that a team can compute and fetch, to hold the time of a step against.

use std::hint::black_box;
use std::time::Instant;

use super::Team;
use super::vector::*;
use crate::{Buffer, Result};

/// Enough sums to hide the latency of a multiply-add, and few enough for any CPU's registers.
const SUMS: usize = 12;
const PASSES: usize = 1 << 18;
/// More than the caches hold.
const BYTES: usize = 256 << 20;
const TRIES: usize = 4;

/// What all threads of a team reach together.
#[derive(Clone, Copy, Debug)]
pub struct Ceilings {
    /// Multiply-adds of `f32` a second.
    pub multiply_adds: f64,
    /// Bytes a second from main memory.
    pub bytes: f64,
}

impl Ceilings {
    /// Takes a fraction of a second.
    pub fn measure(isa: Isa, team: &Team) -> Result<Self> {
        let (threads, mut memory) = (team.threads(), Buffer::zeroed(BYTES)?);
        let seconds = |work: &(dyn Fn(usize, usize) + Sync)| {
            let time = |_| {
                let start = Instant::now();
                team.run(threads, work);
                start.elapsed().as_secs_f64()
            };
            (0..TRIES).map(time).fold(f64::INFINITY, f64::min)
        };
        let computing = seconds(&|_, _| {
            dispatch!(isa, simd => {
                let (factor, mut sums) = (simd.splat(black_box(0.5)), black_box([simd.splat(1.0); SUMS]));
                for _ in 0..PASSES {
                    for sum in &mut sums {
                        *sum = sum.mul_add(factor, factor);
                    }
                }
                black_box(sums);
            })
        });
        // Pages that were never written are all one page.
        memory.fill(1);
        let (words, share): (&[u64], _) = (bytemuck::cast_slice(&memory), BYTES / size_of::<u64>() / threads);
        let reading = seconds(&|task, _| {
            black_box(dispatch!(isa, _simd => words[task * share..][..share].iter().fold(0, |bits, word| bits ^ word)));
        });
        Ok(Self {
            multiply_adds: (threads * PASSES * SUMS * isa.lanes()) as f64 / computing,
            bytes: BYTES as f64 / reading,
        })
    }
}
