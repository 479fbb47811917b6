//! Gives a model two operators that ONNX lacks: one stated in primitives, and one as plain Rust.
//!
//! ```sh
//! cargo run --example custom_operator
//! ```

use anakin::operator::{HostCall, Implementation, Lowered, Operator, Type, Value};
use anakin::{Array, Cpu, DataType, Datum, Graph, Net, Result};

/// `cap * tanh(x / cap)`. It is fused with its neighbours and runs on the vector kernels.
fn soft_cap(op: &mut Operator<'_>) -> Lowered<Value> {
    let (x, cap) = (op.input(0)?, op.attr_or("cap", 30.0)?);
    Ok(op.map([x], |[x]| (x / cap).tanh() * cap)?)
}

/// All elements in rising order, under the same shape.
fn sort(call: &HostCall<'_>) -> Result<Vec<Datum>> {
    let mut sorted: Array = call.tensor(0)?.clone();
    sorted.as_mut_slice::<f32>()?.sort_by(f32::total_cmp);
    Ok(vec![sorted.into()])
}

fn same_type(op: &mut Operator<'_>) -> Lowered<Vec<Type>> {
    Ok(vec![op.type_of(op.input(0)?).clone()])
}

fn main() -> Result<()> {
    let mut graph = Graph::<Cpu>::new();
    graph.register_operator("acme.SoftCap", Implementation::lowering(soft_cap))?;
    graph.register_operator("acme.Sort", Implementation::typed_host(same_type, sort))?;

    // `graph.load` of a model that uses them would do as well.
    graph.add_input("x", DataType::F32, &[None])?;
    graph.add_op("acme.SoftCap", &["x"], &["capped"], &[("cap", 2.0.into())])?;
    graph.add_op("acme.Sort", &["capped"], &["y"], &[])?;
    graph.register_output("y")?;

    let mut net: Net<Cpu> = Net::new(&graph)?;
    let outputs = net.run(&[("x", ([4], &[9.0_f32, -1.0, 0.5, -9.0]).into())])?;
    println!("{}", outputs.get::<f32>("y")?);
    Ok(())
}
