//! Runs a trial's primitive on the first OpenCL device, with each kind of tuning in turn; and what only a device can
//! get wrong.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use anakin_saber::device::{self, Device, DeviceArray};
use anakin_saber::opencl::{Kind, Settings, open_with};
use anakin_saber::{Arithmetic, Array, DataType, ErrorKind, Expr, Geometry, Primitive, Result, ViewMut, plain};

use crate::halves;
use crate::trial::{Operand, Slabs, trials};

/// How many seeds of each test run on the device, where most of them build a program.
const CASES: &str = "ANAKIN_DEVICE_CASES";

const TUNINGS: [(&str, Kind, Option<usize>); 5] = [
    ("a desktop GPU", Kind::Desktop, None),
    ("a mobile GPU", Kind::Mobile, None),
    ("a desktop GPU with groups of 64", Kind::Desktop, Some(64)),
    ("a CPU", Kind::Cpu, None),
    ("a mobile GPU with groups of 64", Kind::Mobile, Some(64)),
];

pub fn device_for(seed: u64) -> Option<(Device, &'static str)> {
    static DEVICES: LazyLock<[Device; 5]> = LazyLock::new(|| {
        TUNINGS.map(|(_, kind, largest_group)| {
            let settings = Settings::from_environment().unwrap();
            let largest_group = largest_group.or(settings.largest_group);
            open_with(0, &Settings { kind: Some(kind), largest_group, cache: None, ..settings }).unwrap()
        })
    });
    let (cases, turn) = (std::env::var(CASES).map_or(5, |cases| cases.parse().unwrap()), seed as usize % 5);
    (seed < cases).then(|| (DEVICES[turn], TUNINGS[turn].0))
}

/// With `is_fixed`, the kernel is told its sizes and weights when it is built. It always is if they are quantized.
pub fn run(
    device: Device,
    primitive: &Primitive,
    operands: &[Operand],
    is_fixed: bool,
    layout: &Geometry,
    result: &mut [u8],
) -> Result<()> {
    let types: Vec<_> = operands.iter().map(|operand| (operand.run.dtype(), operand.geometry.rank())).collect();
    let any_sizes = |&(dtype, rank): &(DataType, usize)| device::Operand { dtype, sizes: vec![None; rank] };
    // Products of doubles run on the host. So do the codes of a volume where a kernel's arguments are limited.
    let may_be_declined = matches!(primitive, Primitive::MatMul { .. } | Primitive::Conv { .. })
        && matches!(types[0], (DataType::F64, _) | (DataType::U8, 5));
    if may_be_declined && !device.backend().supports(primitive, &types.iter().map(any_sizes).collect::<Vec<_>>()) {
        let result = ViewMut { dtype: primitive.check_types(&types)?, geometry: layout, bytes: result };
        return plain::run(primitive, &operands.iter().map(Operand::view).collect::<Vec<_>>(), result);
    }
    let is_fixed = is_fixed || operands.iter().any(|operand| operand.quantized.is_some());
    run_in((device, Arithmetic::Singles), primitive, operands, is_fixed, layout, result)
}

fn run_in(
    (device, arithmetic): (Device, Arithmetic),
    primitive: &Primitive,
    operands: &[Operand],
    is_fixed: bool,
    layout: &Geometry,
    result: &mut [u8],
) -> Result<()> {
    let is_filter = |number: usize| number == 1 && matches!(primitive, Primitive::Conv { .. });
    let describe = |(number, operand): (usize, &Operand)| device::Operand {
        dtype: operand.run.dtype(),
        sizes: operand.geometry.shape.iter().map(|&size| (is_fixed || is_filter(number)).then_some(size)).collect(),
    };
    let (backend, described) = (device.backend(), operands.iter().enumerate().map(describe).collect::<Vec<_>>());
    let weights = operands.get(1).filter(|_| is_fixed).map(|weights| Slabs(weights, None));
    let kernel = backend.kernel(primitive, &described, weights.as_ref().map(|weights| weights as _), arithmetic)?;
    let step = kernel.bind(&operands.iter().map(|operand| operand.geometry.clone()).collect::<Vec<_>>(), layout)?;

    let (stream, mut block) = (backend.stream(2)?, backend.allocate(result.len())?);
    let given = operands.iter().enumerate().filter(|&(number, _)| !kernel.has_packed(number));
    let inputs =
        given.map(|(_, operand)| DeviceArray::upload(&operand.run, device, &*stream)).collect::<Result<Vec<_>>>()?;
    stream.write(result, &mut block, 0)?;
    stream.run(&*step, 1, &inputs.iter().map(|input| &input.block).collect::<Vec<_>>(), &mut block, &"node".into())?;
    stream.read(&block, 0, result)?;
    stream.finish()
}

fn whole(run: Array) -> Operand {
    Operand { geometry: Geometry::dense(run.shape()), run, quantized: None }
}

fn negate(device: Device) -> Result<[f32; 2]> {
    let (map, mut result) = (Primitive::Map(Expr::new(&[DataType::F32], |x| -x[0])), [0.0; 2]);
    let (x, layout) = (whole(Array::vector(vec![1.0_f32, -2.0])), Geometry::dense(&[2]));
    run(device, &map, &[x], false, &layout, bytemuck::cast_slice_mut(&mut result)).map(|()| result)
}

/// Only a device with `cl_khr_fp16` multiplies in halves. The first two tunings have a staged tile and a direct one.
#[test]
fn halves_are_close_to_floats_whatever_the_size_of_a_row() {
    trials(2, |trial| {
        let Some((device, tuning)) = device_for(trial.seed) else { return };
        println!("as {tuning}");
        halves::check(trial, &halves::SIZES.repeat(2), |product, operands, layout, result| {
            run_in((device, Arithmetic::Halves), product, operands, true, layout, result).unwrap();
        });
    });
}

#[test]
fn bad_values_give_the_errors_of_the_plain_kernels() {
    let (device, layout) = (Device::first().unwrap(), Geometry::dense(&[2]));
    let failure = |primitive: &Primitive, second: [i64; 2]| {
        let operands = [whole(Array::vector(vec![7_i64; 2])), whole(Array::vector(second.to_vec()))];
        run(device, primitive, &operands, false, &layout, &mut [0; 16]).unwrap_err().to_string()
    };
    for index in [2, -3, i64::MAX, i64::MIN] {
        let message = format!("node: the index {index} is out of range for an axis of size 2");
        assert_eq!(failure(&Primitive::Gather { axes: vec![0] }, [0, index]), message);
    }
    let quotient = Primitive::Map(Expr::new(&[DataType::I64; 2], |x| x[0] / x[1]));
    assert_eq!(failure(&quotient, [1, 0]), "node: an integer is divided by zero");
}

#[test]
fn a_damaged_binary_is_rebuilt_and_a_whole_one_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let start = || negate(open_with(0, &Settings { cache: Some(folder.path().into()), ..Settings::default() })?);
    assert_eq!(start().unwrap(), [-1.0, 2.0]);
    let entry = std::fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path()).next().unwrap();
    let written = |path: &Path| std::fs::metadata(path).unwrap().modified().unwrap();
    let (first, whole) = (written(&entry), std::fs::read(&entry).unwrap());
    assert_eq!((start().unwrap(), written(&entry)), ([-1.0, 2.0], first));

    let mut flipped = whole.clone();
    flipped[whole.len() - 9] ^= 1;
    for damaged in [flipped, whole[..whole.len() / 2].to_vec(), Vec::new()] {
        std::fs::write(&entry, &damaged).unwrap();
        assert_eq!(start().unwrap(), [-1.0, 2.0]);
        assert_ne!(std::fs::read(&entry).unwrap(), damaged);
    }
}

#[test]
fn a_cache_that_cannot_be_written_is_done_without() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let device = open_with(0, &Settings { cache: Some(file.path().join("below")), ..Settings::default() }).unwrap();
    assert_eq!(negate(device).unwrap(), [-1.0, 2.0]);
}

#[test]
fn too_little_memory_is_refused_at_once() {
    let device = open_with(0, &Settings { largest_buffer: Some(1000), ..Settings::default() }).unwrap();
    assert_eq!(device.backend().allocate(1000).unwrap().size(), 1000);
    assert_eq!(device.backend().allocate(1001).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn blocks_that_are_short_shared_or_foreign_are_refused() {
    let (backend, other) = (Device::first().unwrap().backend(), open_with(0, &Settings::default()).unwrap().backend());
    let operand = device::Operand { dtype: DataType::F32, sizes: vec![None] };
    let kernel =
        backend.kernel(&Primitive::Map(Expr::identity(DataType::F32)), &[operand], None, Arithmetic::Singles).unwrap();
    let step = kernel.bind(&[Geometry::dense(&[4])], &Geometry::dense(&[4])).unwrap();
    let (stream, fitting, origin) = (backend.stream(1).unwrap(), backend.allocate(16).unwrap(), Arc::from("node"));
    for (input, result, kind) in [
        (backend.allocate(15), backend.allocate(16), ErrorKind::Shape),
        (backend.allocate(16), backend.allocate(15), ErrorKind::Shape),
        (backend.allocate(16), Ok(fitting.clone()), ErrorKind::State),
        (other.allocate(16), backend.allocate(16), ErrorKind::Device),
    ] {
        assert_eq!(stream.run(&*step, 0, &[&input.unwrap()], &mut result.unwrap(), &origin).unwrap_err().kind(), kind);
    }
}
