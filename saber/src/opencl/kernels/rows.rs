//! Reductions, softmax and norm: the kernels in which a team of work items takes a row.

use super::source::{Draft, Request};
use super::step::countable;
use super::walk::{Axis, Frame, axes_of, count, following, starts};
use super::{Entry, Launch, Routine, expression};
use crate::opencl::Context;
use crate::{Binary, DataType, Expr, Geometry, Number, Primitive, Reduction, Result, ensure, plain};

/// A member takes at least this many runs. Fewer would make more items, and more steps to join them.
const LEAST_RUNS: usize = 2;
/// Where neighbouring rows lie side by side, this many teams read them together.
const TEAMS_SIDE_BY_SIDE: usize = 16;

struct Teams {
    entry: Entry,
    frame: Frame,
    vector: usize,
}

impl Teams {
    fn new(context: &Context, draft: Draft, text: &str) -> Result<Self> {
        let text = [include_str!("cl/teams.cl"), text].concat();
        let entry = context.compile(|tuning| draft.clone().entry(&text, tuning.team_group()))?.0.remove(0);
        Ok(Self { entry, frame: draft.frame, vector: context.tuning.vector })
    }

    /// The groups for `rows` of `runs` each, and the argument that describes their teams.
    fn share_out(&self, rows: &[Axis], line: &Axis, runs: usize) -> (usize, Vec<i32>) {
        let reach = |axis: &Axis| axis.stride(0).unsigned_abs();
        let rows_are_closer = rows.last().is_some_and(|row| reach(row) < reach(line));
        let least_teams = if rows_are_closer { TEAMS_SIDE_BY_SIDE.min(self.entry.group) } else { 1 };
        let size = runs.div_ceil(LEAST_RUNS).next_power_of_two().min(self.entry.group / least_teams);
        let teams = self.entry.group / size;
        (count(rows).div_ceil(teams), vec![size as i32, if rows_are_closer { teams as i32 } else { 1 }])
    }
}

pub(super) struct Reduce {
    teams: Teams,
    axes: Vec<usize>,
    finds_position: bool,
}

impl Reduce {
    pub fn new(request: &Request<'_>, reduction: Reduction, axes: &[usize]) -> Result<Self> {
        let dtype = request.operands[0].dtype;
        let function = match reduction {
            Reduction::Sum | Reduction::Mean => Binary::Add,
            Reduction::Product => Binary::Mul,
            Reduction::Max | Reduction::ArgMax => Binary::Max,
            Reduction::Min | Reduction::ArgMin => Binary::Min,
        };
        let identity = match function {
            Binary::Add => Number::Int(0),
            Binary::Mul => Number::Int(1),
            _ => plain::extreme_of_nothing(dtype, function),
        };
        let total = if super::is_single(dtype) { DataType::F32 } else { dtype };
        let draft = request.draft(2).using(total).define("TOTAL", format_args!("{total:?}"));
        let draft = draft.define("IDENTITY", expression::constant(identity, total));
        let draft = match reduction {
            Reduction::ArgMax => draft.define("BEATS", '>'),
            Reduction::ArgMin => draft.define("BEATS", '<'),
            _ => draft
                .flag("IS_MEAN", reduction == Reduction::Mean)
                .expression(&expression::of_two(function, total), &[total; 2]),
        };
        let teams = Teams::new(request.context, draft, include_str!("cl/reduce.cl"))?;
        Ok(Self {
            teams,
            axes: axes.to_vec(),
            finds_position: matches!(reduction, Reduction::ArgMax | Reduction::ArgMin),
        })
    }
}

impl Routine for Reduce {
    fn launches(&self, operands: &[Geometry], result: &Geometry) -> Result<Vec<Launch>> {
        let (frame, all) = (self.teams.frame, [&operands[0], result]);
        let (mut rows, mut reduced, mut elements) = (Vec::new(), Vec::new(), 1);
        for (number, axis) in axes_of(&operands[0].shape, all).into_iter().enumerate().rev() {
            if self.axes.contains(&number) {
                let position = if self.finds_position { elements } else { 0 };
                elements *= axis.size;
                reduced.insert(0, axis.with(frame.coordinate(1), position as isize));
            } else {
                rows.insert(0, axis);
            }
        }
        ensure!(elements > 0 || !self.finds_position, Value, "an empty axis has no largest or smallest element");
        let (rows, mut runs) = (following(rows, 0), following(reduced, 0));
        let line = frame.cut_line(&mut runs, self.teams.vector);
        let (groups, teams) = self.teams.share_out(&rows, &line, count(&runs));
        let start = frame.places(&starts(all));
        let arguments =
            vec![start, frame.walk(rows)?, frame.walk(runs)?, frame.axis(&line)?, teams, vec![countable(elements)?]];
        Ok(vec![Launch::of_groups(&self.teams.entry, groups, arguments)?])
    }
}

/// Softmax or norm.
pub(super) struct Rowwise {
    teams: Teams,
    epsilon: Option<f32>,
}

impl Rowwise {
    pub fn new(request: &Request<'_>) -> Result<Self> {
        let (draft, text, epsilon) = match request.primitive {
            Primitive::Norm { centred, epsilon, epilogue } => {
                let draft = request.draft(1).flag("IS_CENTRED", *centred).epilogue(epilogue);
                (draft, include_str!("cl/norm.cl"), Some(epsilon.float() as f32))
            }
            softmax => {
                let draft = request.draft(1).flag("IS_LOG", *softmax == Primitive::Softmax { log: true });
                (draft.epilogue(&Expr::identity(request.result_type)), include_str!("cl/softmax.cl"), None)
            }
        };
        Ok(Self { teams: Teams::new(request.context, draft, &[include_str!("cl/rows.cl"), text].concat())?, epsilon })
    }
}

impl Routine for Rowwise {
    fn launches(&self, operands: &[Geometry], result: &Geometry) -> Result<Vec<Launch>> {
        let (frame, all) = (self.teams.frame, operands.iter().chain([result]));
        let mut rows = axes_of(&result.shape, all.clone());
        let line = frame.cut_line(&mut rows, self.teams.vector);
        let runs = rows.pop().map_or(1, |runs| runs.size);
        let rows = following(rows, 0);
        let (groups, teams) = self.teams.share_out(&rows, &line, runs);
        let mut arguments = vec![frame.places(&starts(all)), frame.walk(rows)?, frame.axis(&line)?, teams];
        arguments.extend(self.epsilon.map(|epsilon| vec![epsilon.to_bits() as i32]));
        Ok(vec![Launch::of_groups(&self.teams.entry, groups, arguments)?])
    }
}
