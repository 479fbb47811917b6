//! Branches and loops.

use saber::{DataType, ensure};

use super::table::Domain;
use crate::graph::{Need, Value};
use crate::lower::{Lowered, Operator, Stop};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("If", branch);
    table.add("Loop", repeat);
}

fn branch(op: &mut Operator<'_>) -> Lowered<Vec<Value>> {
    let (condition, captured) = (op.input(0)?, op.captured());
    let (then, otherwise) = (op.subgraph("then_branch")?, op.subgraph("else_branch")?);
    let lower = |graph: &mut _, captured: &[Value], taken| {
        if taken { then(graph, captured) } else { otherwise(graph, captured) }
    };
    if op.as_weight(condition).is_some() {
        let known = op.as_number(condition);
        ensure!(known.is_some(), Shape, "the condition must be one boolean, not {}", op.type_of(condition));
        return Ok(lower(op, &captured, known.is_some_and(|known| known.is_true()))?);
    }
    // A branch that cannot be lowered may be one that these sizes never take, so the run decides.
    op.choose(condition, &captured, lower).map_err(|_| Stop::Needs(vec![(0, Need::Elements)]))
}

fn repeat(op: &mut Operator<'_>) -> Lowered<Vec<Value>> {
    let (count, condition) = (op.optional(0)?, op.optional(1)?);
    let (endless, always) = (op.scalar(DataType::I64, i64::MAX)?, op.scalar(DataType::Bool, true)?);
    let carried = (2..op.input_count()).map(|position| op.datum(position)).collect::<saber::Result<Vec<_>>>()?;
    let (body, captured) = (op.subgraph("body")?, op.captured());
    Ok(op.repeat([count.unwrap_or(endless), condition.unwrap_or(always)], &carried, &captured, |graph, inputs| {
        body(graph, inputs)
    })?)
}
