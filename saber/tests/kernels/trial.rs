//! Holds a tuned kernel against the plain one, on every instruction set and device, whatever the operands' strides.

use std::sync::Arc;

use anakin_saber::cpu::{Isa, Job, Kernel, Team, WeightSource, result_order, writes_parts};
use anakin_saber::{
    Arithmetic, Array, Buffer, DataType, Expr, Geometry, Number, Primitive, Quantized, Store, View, ViewMut,
    for_each_index, plain,
};
use fastrand::Rng;

/// Emulators run fewer cases when this variable says so.
const CASES: &str = "ANAKIN_TEST_CASES";

/// Numbers, somewhere in a larger run of other numbers.
#[derive(Clone)]
pub struct Operand {
    pub run: Array,
    pub geometry: Geometry,
    /// The codes that the numbers stand for.
    pub quantized: Option<Quantized>,
}

impl Operand {
    pub fn view(&self) -> View<'_> {
        View { geometry: &self.geometry, ..self.run.view() }
    }
}

/// An operand as weights that are read along an axis.
pub struct Slabs<'a>(pub &'a Operand, pub Option<usize>);

impl WeightSource for Slabs<'_> {
    fn shape(&self) -> &[usize] {
        &self.0.geometry.shape
    }

    fn slab_axis(&self) -> Option<usize> {
        self.1
    }

    fn read(&self, slab: Option<std::ops::Range<usize>>) -> anakin_saber::Result<Array> {
        let whole = self.0.geometry.clone();
        let geometry =
            self.1.zip(slab).map_or(whole.clone(), |(axis, range)| whole.narrowed(axis, range.start, range.len()));
        let mut array = Array::zeroed(self.0.run.dtype(), &geometry.shape)?;
        anakin_saber::copy(View { geometry: &geometry, ..self.0.view() }, array.view_mut()?).map(|()| array)
    }

    fn read_quantized(&self) -> anakin_saber::Result<Option<Quantized>> {
        Ok(self.0.quantized.clone())
    }
}

/// The source of one seeded case.
pub struct Trial {
    pub rng: Rng,
    pub seed: u64,
    /// What the CPU's kernels may multiply in.
    pub arithmetic: Arithmetic,
}

pub fn trials(count: u64, mut body: impl FnMut(&mut Trial)) {
    let count = std::env::var(CASES).map_or(count, |cases| count.min(cases.parse().unwrap()));
    (0..count).for_each(|seed| body(&mut Trial { rng: Rng::with_seed(seed), seed, arithmetic: Arithmetic::Singles }));
}

impl Trial {
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    pub fn shape(&mut self, rank: usize, largest: usize) -> Vec<usize> {
        (0..rank).map(|_| self.rng.usize(1..=largest)).collect()
    }

    /// A shape that broadcasts to `shape`.
    pub fn thinned(&mut self, shape: &[usize]) -> Vec<usize> {
        let skipped = if self.rng.bool() { 0 } else { self.rng.usize(..=shape.len()) };
        shape[skipped..].iter().map(|&size| if self.rng.u8(..3) == 0 { 1 } else { size }).collect()
    }

    fn order(&mut self, rank: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..rank).collect();
        match self.rng.u8(..4) {
            0 => self.rng.shuffle(&mut order),
            1 if rank > 2 => order[1..].rotate_left(1),
            _ => {}
        }
        order
    }

    /// Laid out in any order of axes, now and then with gaps or backwards.
    pub fn operand(&mut self, dtype: DataType, shape: &[usize], mut value: impl FnMut(&mut Rng) -> f64) -> Operand {
        let padded: Vec<_> = shape.iter().map(|size| size + usize::from(self.rng.u8(..8) == 0)).collect();
        let mut geometry = Geometry {
            shape: shape.into(),
            offset: self.rng.usize(..3),
            ..Geometry::nested(&padded, &self.order(shape.len()))
        };
        for axis in (0..shape.len()).filter(|&axis| shape[axis] > 0 && self.rng.u8(..16) == 0) {
            geometry = geometry.narrowed(axis, shape[axis] - 1, shape[axis]);
            geometry.strides[axis] *= -1;
        }
        let values = std::iter::repeat_with(|| value(&mut self.rng));
        Operand {
            run: Array::from_numbers(dtype, &[geometry.extent().unwrap()], values).unwrap(),
            geometry,
            quantized: None,
        }
    }

    pub fn floats(&mut self, shape: &[usize]) -> Operand {
        self.operand(DataType::F32, shape, |rng| 2.0 * rng.f64() - 1.0)
    }

    /// One of the usual epilogues or an unusual one, with its operands for a result of `shape`.
    pub fn epilogue(&mut self, shape: &[usize], bias: &[usize]) -> (Expr, Vec<Operand>) {
        let (any, kind) = (self.thinned(shape), self.rng.u8(..8));
        let operands = vec![self.floats(bias), self.floats(shape), self.floats(&any)];
        let expr = Expr::new(&[DataType::F32; 4], |inputs| {
            let &[x, bias, residual, any] = inputs else { unreachable!() };
            match kind {
                0 => x,
                1 => (x + bias).max(0.0),
                2 => (residual + (bias + x)).clamp(-0.5, 0.75),
                3 => (x + bias).silu(),
                4 => (x + any).gelu() + residual,
                5 => (x + bias) * (x + bias).clamp(0.0, 1.0) + x,
                6 => x.min(0.25).max(-0.25) * any + bias,
                _ => any.lt(0.5).select(x * 0.5 + residual, bias),
            }
        });
        (expr, operands)
    }

    /// Errors may reach `tolerance` times the largest finite result, or times 1 if that is more. Products of
    /// codes must also give the same bits on every instruction set.
    #[track_caller]
    pub fn check(&mut self, primitive: &Primitive, operands: &[Operand], shape: &[usize], tolerance: f64) {
        let types: Vec<_> = operands.iter().map(|operand| (operand.run.dtype(), operand.geometry.rank())).collect();
        let dtype = primitive.check_types(&types).unwrap();
        let mut expected = Array::zeroed(dtype, shape).unwrap();
        plain::run(primitive, &operands.iter().map(Operand::view).collect::<Vec<_>>(), expected.view_mut().unwrap())
            .unwrap();
        let largest =
            expected.numbers().map(|number| number.float().abs()).filter(|size| size.is_finite()).fold(1.0, f64::max);
        let geometries: Vec<_> = operands.iter().map(|operand| operand.geometry.clone()).collect();

        // All ones is NaN, which shows any read of scratch that was not written, and any write past the result.
        let poisoned = |len: usize| {
            let mut buffer = Buffer::zeroed(len).unwrap();
            buffer.fill(0xff);
            buffer
        };
        let seed = self.seed;
        let judge = |result: &[u8], layout: &Geometry, place: String| {
            let context = || format!("seed {seed} on {place}\n{primitive:?}\n{geometries:?}");
            let mut others = result.to_vec();
            let blank = View { dtype, geometry: &Geometry::default().broadcast(shape).unwrap(), bytes: &[0xff; 8] };
            anakin_saber::copy(blank, ViewMut { dtype, geometry: layout, bytes: &mut others }).unwrap();
            assert!(others.iter().all(|&byte| byte == 0xff), "wrote beside the result: {}", context());
            let found = View { dtype, geometry: layout, bytes: result };
            let agree = |a: Number, b: Number| {
                a == b || a.is_nan() && b.is_nan() || (a.float() - b.float()).abs() <= tolerance * largest
            };
            let compared = for_each_index(shape, |index| {
                let (found, expected) = (found.get(index), expected.view().get(index));
                if agree(found, expected) { Ok(()) } else { Err(format!("{found}, not {expected}, at {index:?}")) }
            });
            compared.unwrap_or_else(|difference| panic!("{difference}: {}", context()));
        };

        let mut first_bits = None;
        for isa in Isa::available() {
            let isa = isa.with(self.arithmetic);
            let (threads, axis, store) =
                (self.pick(&[1, 2, 5]), self.pick(&[None, Some(0), Some(1)]), Store::new(5000).unwrap());
            let weights = operands.get(1).filter(|_| self.rng.u8(..4) > 0).map(|weights| Slabs(weights, axis));
            let kernel = Arc::new(
                Kernel::new(primitive, &types, weights.as_ref().map(|weights| (weights as _, &store)), isa).unwrap(),
            );
            let (order, mut whole) = (result_order(primitive, self.order(shape.len())), shape.to_vec());
            if let Some(&innermost) = order.last().filter(|_| writes_parts(primitive, true) && self.rng.u8(..3) == 0) {
                whole[innermost] += 3;
            }
            let layout = Geometry { shape: shape.into(), ..Geometry::nested(&whole, &order) };
            let step = Job::new(kernel.clone(), geometries.clone(), layout.clone()).unwrap().bind(threads).unwrap();
            let bytes = operands
                .iter()
                .enumerate()
                .map(|(i, operand)| if kernel.has_packed(i) { &[] } else { operand.run.bytes() });
            let (mut result, mut scratch) =
                (poisoned(whole.iter().product::<usize>() * dtype.size() + 64), poisoned(step.scratch_bytes()));
            step.run(&bytes.collect::<Vec<_>>(), &mut result, &mut scratch, &Team::new(threads).unwrap()).unwrap();
            judge(&result, &layout, format!("{} with {threads} threads: {step}", isa.name()));
            if primitive.multiplies_codes(types.iter().map(|operand| operand.0)) {
                let mut dense = Array::zeroed(dtype, shape).unwrap();
                anakin_saber::copy(View { dtype, geometry: &layout, bytes: &result }, dense.view_mut().unwrap())
                    .unwrap();
                assert!(*first_bits.get_or_insert(dense.clone()) == dense, "seed {seed}: other bits on {}", isa.name());
            }
        }

        #[cfg(feature = "opencl")]
        if let Some((device, tuning)) = crate::opencl::device_for(seed) {
            let (layout, mut result) =
                (Geometry::nested(shape, &self.order(shape.len())), poisoned(expected.bytes().len() + 64));
            crate::opencl::run(device, primitive, operands, self.rng.bool(), &layout, &mut result).unwrap();
            judge(&result, &layout, format!("{device:?} as {tuning}"));
        }
    }
}
