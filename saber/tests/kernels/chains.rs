//! Chains of layers, which must give the same bits in any number of bands as they do one layer at a time.

use std::sync::Arc;

use anakin_saber::cpu::chain::{Link, Plan, plan};
use anakin_saber::cpu::{Isa, Job, Kernel, Step, Team};
use anakin_saber::{Array, Buffer, DataType, Expr, Geometry, Padding, Pooling, Primitive, Reduction, Store, Window};

use crate::trial::{Operand, Slabs, Trial, trials};

fn run(step: &Step, operands: &[&[u8]], count: usize) -> Array {
    let mut result = Array::zeroed(DataType::F32, &[count]).unwrap();
    let mut scratch = Buffer::zeroed(step.scratch_bytes()).unwrap();
    scratch.fill(0xff);
    step.run(operands, result.bytes_mut().unwrap(), &mut scratch, &Team::new(3).unwrap()).unwrap();
    result
}

/// Layers that have each been run alone.
#[derive(Default)]
struct Layers {
    links: Vec<Option<Link>>,
    results: Vec<Operand>,
    outside: Vec<Operand>,
}

impl Layers {
    fn add(&mut self, primitive: Primitive, operands: Vec<Result<usize, Operand>>, shape: &[usize]) -> usize {
        let sources: Vec<_> = operands.iter().map(|operand| operand.as_ref().ok().copied()).collect();
        self.outside.extend(operands.iter().filter_map(|operand| operand.clone().err()));
        let operands: Vec<_> = operands
            .into_iter()
            .map(|operand| operand.map_or_else(|own| own, |link| self.results[link].clone()))
            .collect();
        for &source in sources.iter().flatten() {
            self.links[source].as_mut().unwrap().last_reader = self.results.len();
        }
        let types: Vec<_> = operands.iter().map(|operand| (DataType::F32, operand.geometry.rank())).collect();
        let (weights, store) = (operands.get(1).map(|weights| Slabs(weights, None)), Store::default());
        let kernel =
            Kernel::new(&primitive, &types, weights.as_ref().map(|weights| (weights as _, &store)), Isa::detect());
        let geometry = Geometry::nested(shape, &[0, 2, 3, 1]);
        let job = Job::new(
            Arc::new(kernel.unwrap()),
            operands.iter().map(|operand| operand.geometry.clone()).collect(),
            geometry.clone(),
        )
        .unwrap();
        let bytes: Vec<_> = operands.iter().map(|operand| operand.run.bytes()).collect();
        self.results.push(Operand {
            run: run(&job.clone().bind(3).unwrap(), &bytes, geometry.count()),
            geometry,
            quantized: None,
        });
        self.links.push(Some(Link { job, sources, last_reader: usize::MAX }));
        self.results.len() - 1
    }

    fn add_random(&mut self, trial: &mut Trial, x: Result<usize, Operand>) -> usize {
        let shape =
            x.as_ref().map_or_else(|own| &own.geometry.shape, |&link| &self.results[link].geometry.shape).to_vec();
        let (size, stride, kind) = (trial.pick(&[1, 2, 3, 5]), trial.pick(&[1, 1, 2]), trial.rng.u8(..5));
        let padding = trial.pick(&[Padding::SameUpper, Padding::SameLower]);
        let window =
            Window { kernel: vec![size; 2], strides: vec![stride; 2], dilations: vec![1; 2], padding, ceil: false };
        let channels = if kind == 0 { trial.rng.usize(1..8) } else { shape[1] };
        let result = [shape[0], channels, shape[2].div_ceil(stride), shape[3].div_ceil(stride)];
        match kind {
            0 | 1 => {
                let groups = if kind == 0 { 1 } else { channels };
                let weights = trial.floats(&[channels, shape[1] / groups, size, size]);
                let earlier = self.results.iter().position(|earlier| earlier.geometry.shape[..] == result);
                let addend = trial.thinned(&result);
                let epilogue = Expr::new(&[DataType::F32; 2], |x| x[0].tanh() + x[1]);
                self.add(
                    Primitive::Conv { window, groups, epilogue },
                    vec![x, Err(weights), earlier.ok_or(trial.floats(&addend))],
                    &result,
                )
            }
            2 | 3 => self.add(
                Primitive::Pool { window, pooling: trial.pick(&[Pooling::Max, Pooling::Mean, Pooling::PaddedMean]) },
                vec![x],
                &result,
            ),
            _ => {
                let peak = self.add(
                    Primitive::Reduce { reduction: Reduction::Max, axes: vec![2, 3] },
                    vec![x.clone()],
                    &[shape[0], shape[1], 1, 1],
                );
                self.add(Primitive::Map(Expr::new(&[DataType::F32; 2], |x| x[0] * x[1])), vec![x, Ok(peak)], &shape)
            }
        }
    }
}

#[test]
fn bands_change_no_result() {
    trials(150, |trial| {
        let (mut layers, shape) = (Layers::default(), [3, 8, 24, 12].map(|largest| trial.rng.usize(1..=largest)));
        let input = trial.floats(&shape);
        let first = layers.add_random(trial, Err(input));
        let last = (0..trial.rng.usize(1..4)).fold(first, |x, _| layers.add_random(trial, Ok(x)));
        let (expected, links) = (&layers.results[last].run, 0..layers.links.len());
        let outside: Vec<_> = layers.outside.iter().map(|operand| operand.run.bytes()).collect();
        for bands in [1, 2, 5, 24] {
            let step = Plan { links: links.clone(), bands }.bind(&layers.links, 3).unwrap();
            assert_eq!(
                run(&step, &outside, expected.count()).as_slice::<f32>().unwrap(),
                expected.as_slice::<f32>().unwrap(),
                "{bands} bands of {step}"
            );
        }
        assert!(plan(&layers.links, 3).into_iter().flat_map(|plan| plan.links).eq(links));
    });
}
