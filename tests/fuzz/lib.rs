//! What the fuzz targets share: taking a file through to a prediction.

use std::time::Duration;

use anakin::{Array, Cpu, Datum, Declared, Graph, Input, Interrupt, Net, Options, Result, Size};

/// Small enough for a run to be quick under the sanitizer.
const MEMORY_CAP: usize = 16 << 20;
const MOST_ELEMENTS: usize = 1 << 14;
/// A model may loop for ever.
const DEADLINE: Duration = Duration::from_millis(200);
/// Stands between the two files of one input.
const SEPARATOR: &[u8] = b"<second file>";

/// Loads the first file of `bytes`, with the second for any that it asks for, and predicts at two sizes.
pub fn predict(bytes: &[u8]) {
    let end = bytes.windows(SEPARATOR.len()).position(|part| part == SEPARATOR);
    let (model, companion) = end.map_or((bytes, &[][..]), |end| (&bytes[..end], &bytes[end + SEPARATOR.len()..]));
    let mut graph = Graph::<Cpu>::new();
    _ = graph.load_bytes_with(model, |_| Ok(companion.to_vec())).and_then(|()| run(&graph));
}

fn run(graph: &Graph<Cpu>) -> Result<()> {
    let mut net: Net<Cpu> = Net::with_options(graph, &Options::new().threads(1).memory_cap(MEMORY_CAP))?;
    let ports = graph.inputs();
    for free in [3, 1] {
        let Some(data) = ports.iter().map(|port| sample(&port.declared, free)).collect::<Option<Vec<_>>>() else { break };
        let inputs: Vec<(&str, Input)> = ports.iter().zip(&data).map(|(port, x)| (&port.name[..], x.into())).collect();
        _ = net.run_until(&inputs, &Interrupt::after(DEADLINE));
    }
    Ok(())
}

fn sample(declared: &Declared, free: usize) -> Option<Datum> {
    let Declared::Tensor(dtype, sizes) = declared else { return Some(Array::vector(vec![1.0_f32; free]).into()) };
    let size = |size: &Size| if let Size::Fixed(size) = size { *size } else { free };
    let shape: Vec<_> = sizes.iter().flatten().map(size).collect();
    shape.iter().try_fold(1_usize, |count, &size| count.checked_mul(size)).filter(|&count| count <= MOST_ELEMENTS)?;
    let numbers = Array::from_numbers(*dtype, &shape, [1, 0, 2].into_iter().cycle());
    numbers.or_else(|_| Array::zeroed(*dtype, &shape)).ok().map(Datum::from)
}
