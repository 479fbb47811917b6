//! Integer expressions over symbols, kept in one form so that equal sizes compare equal.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;
use std::{fmt, iter, ops};

use saber::{Result, ensure, error};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Bindings, Symbol};

/// An expression with more atoms than this is too slow to compare and evaluate; a symbol takes its place.
const HEAVY: usize = 400;
/// An expression above this weight takes longer to evaluate than to look up.
const LONG: usize = 8;
/// No axis is longer.
const LARGEST_SIZE: i128 = 1 << 60;

/// The size of an axis, or an integer computed from sizes. `/` rounds down.
///
/// `Ord` only sorts expressions: compare values with [`Dim::below`], [`Dim::at_most`] and [`Dim::at_least`].
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Terms", into = "Terms")]
pub struct Dim(Form);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Form {
    Fixed(i128),
    Polynomial(Arc<Polynomial>),
}

/// A sum of products of atoms, each with its coefficient.
type Terms = Vec<(Vec<Atom>, i128)>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Polynomial {
    hash: u64,
    /// Sorted, with no product twice and no coefficient of zero.
    terms: Terms,
    bounds: [i128; 2],
    weight: usize,
    symbols: SmallVec<[Symbol; 3]>,
}

impl Hash for Polynomial {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.hash.hash(state);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum Atom {
    Symbol(Symbol),
    Quotient([Dim; 2]),
    Min([Dim; 2]),
    Max([Dim; 2]),
    /// The one size other than 1 among these; an error if there are two.
    Broadcast(Vec<Dim>),
    /// An error if negative.
    Size([Dim; 1]),
}

impl Atom {
    fn parts(&self) -> &[Dim] {
        match self {
            Self::Symbol(_) => &[],
            Self::Quotient(parts) | Self::Min(parts) | Self::Max(parts) => parts,
            Self::Broadcast(parts) => parts,
            Self::Size(parts) => parts,
        }
    }

    fn bounds(&self) -> [i128; 2] {
        let both = |[a, b]: &[Dim; 2], pick: fn(i128, i128) -> i128| [0, 1].map(|i| pick(a.bounds()[i], b.bounds()[i]));
        match self {
            Self::Symbol(Symbol { signed: true, .. }) => [i64::MIN.into(), i64::MAX.into()],
            Self::Symbol(_) | Self::Broadcast(_) | Self::Size(_) => [0, LARGEST_SIZE],
            Self::Min(parts) => both(parts, i128::min),
            Self::Max(parts) => both(parts, i128::max),
            Self::Quotient([a, b]) => match (a.bounds(), &b.0) {
                (bounds, Form::Fixed(divisor @ 1..)) => bounds.map(|bound| bound.div_euclid(*divisor)),
                ([low, high], _) if low >= 0 && b.is_nonnegative() => [0, high],
                _ => [i64::MIN.into(), i64::MAX.into()],
            },
        }
    }

    fn evaluate(&self, bindings: &Bindings) -> Result<i128> {
        let of = |dim: &Dim| dim.evaluate_wide(bindings);
        match self {
            Self::Symbol(symbol) => {
                bindings.get(*symbol).map(Into::into).ok_or_else(|| error!(Model, "a size is undefined"))
            }
            Self::Quotient([a, b]) => {
                floor_divide(of(a)?, of(b)?).ok_or_else(|| error!(Shape, "a size is divided by zero"))
            }
            Self::Min([a, b]) => Ok(of(a)?.min(of(b)?)),
            Self::Max([a, b]) => Ok(of(a)?.max(of(b)?)),
            Self::Broadcast(parts) => parts.iter().try_fold(1, |joint, part| match of(part)? {
                1 => Ok(joint),
                size if joint == 1 || joint == size => Ok(size),
                size => Err(error!(Shape, "the sizes {joint} and {size} do not broadcast")),
            }),
            Self::Size([size]) => {
                let size = of(size)?;
                ensure!(size >= 0, Shape, "an axis would have the size {size}");
                Ok(size)
            }
        }
    }
}

fn floor_divide(a: i128, b: i128) -> Option<i128> {
    if b < 0 { a.checked_neg()?.checked_div_euclid(b.checked_neg()?) } else { a.checked_div_euclid(b) }
}

impl Dim {
    /// The value, if it is known before the run.
    pub fn known(&self) -> Option<i64> {
        if let Form::Fixed(value) = self.0 { Some(value.clamp(i64::MIN.into(), i64::MAX.into()) as i64) } else { None }
    }

    /// The value as a size, if it is known before the run.
    pub fn fixed(&self) -> Option<usize> {
        self.known()?.try_into().ok()
    }

    /// Whether this is known to equal `value`.
    pub fn is(&self, value: i64) -> bool {
        self.known() == Some(value)
    }

    /// Whether this is known never to be below zero.
    pub fn is_nonnegative(&self) -> bool {
        self.bounds()[0] >= 0
    }

    /// Whether this is known to differ from `other`.
    pub fn differs(&self, other: &Self) -> bool {
        self.known().zip(other.known()).is_some_and(|(a, b)| a != b)
    }

    /// Whether the expression has grown too large to work with.
    pub fn is_heavy(&self) -> bool {
        self.weight() > HEAVY
    }

    /// The smaller one.
    pub fn at_most(&self, other: impl Into<Self>) -> Self {
        self.ordered(other.into()).map_or_else(|pair| Atom::Min(pair).into(), |[low, _]| low)
    }

    /// The larger one.
    pub fn at_least(&self, other: impl Into<Self>) -> Self {
        self.ordered(other.into()).map_or_else(|pair| Atom::Max(pair).into(), |[_, high]| high)
    }

    /// The magnitude.
    pub fn abs(&self) -> Self {
        self.at_least(-self)
    }

    /// 1 if this is below `other`, else 0.
    pub fn below(&self, other: impl Into<Self>) -> Self {
        (other.into() - self).at_least(0).at_most(1)
    }

    /// 1 if this equals `other`, else 0.
    pub fn equals(&self, other: impl Into<Self>) -> Self {
        (self - other).abs().below(1)
    }

    /// `then` if this is 1, and `otherwise` if it is 0.
    pub fn select(&self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        self * then + (Self::from(1) - self) * otherwise
    }

    /// The quotient by a positive number, rounded up.
    pub fn div_ceil(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        (self + &divisor - 1) / divisor
    }

    /// The quotient, with nothing cancelled, so that a run in which the divisor is zero fails.
    pub fn checked_quotient(&self, divisor: &Self) -> Self {
        Atom::Quotient([self.clone(), divisor.clone()]).into()
    }

    /// The product of `dims`.
    pub fn product<'a>(dims: impl IntoIterator<Item = &'a Self>) -> Self {
        dims.into_iter().fold(1.into(), |product, dim| product * dim)
    }

    /// The same value, known not to be negative: a run in which it is fails.
    pub fn as_size(&self) -> Result<Self> {
        ensure!(self.bounds()[1] >= 0, Shape, "an axis would have the size {self:?}");
        Ok(if self.is_nonnegative() { self.clone() } else { Atom::Size([self.clone()]).into() })
    }

    /// The size that two sizes broadcast to; `None` if they are known not to.
    pub fn broadcast(&self, other: &Self) -> Option<Self> {
        if self.is(1) || other.is(1) || self == other {
            return Some(if self.is(1) { other } else { self }.clone());
        }
        match (self.known(), other.known()) {
            (Some(_), Some(_)) => None,
            // Whatever joins the two checks the unknown one when it is bound.
            (Some(size), None) | (None, Some(size)) => Some(size.into()),
            (None, None) => {
                let parts = |dim: &Self| match dim.as_atom() {
                    Some(Atom::Broadcast(parts)) => parts.clone(),
                    _ => vec![dim.clone()],
                };
                let mut parts = [parts(self), parts(other)].concat();
                parts.sort();
                parts.dedup();
                Some(Atom::Broadcast(parts).into())
            }
        }
    }

    /// The symbol, if this is nothing else.
    pub fn as_symbol(&self) -> Option<Symbol> {
        if let Some(Atom::Symbol(symbol)) = self.as_atom() { Some(*symbol) } else { None }
    }

    /// Adds the symbols that this depends on to `symbols`, unless they are there.
    pub fn collect_symbols(&self, symbols: &mut Vec<Symbol>) {
        add_missing(symbols, self.symbols());
    }

    fn symbols(&self) -> &[Symbol] {
        if let Form::Polynomial(polynomial) = &self.0 { &polynomial.symbols } else { &[] }
    }

    /// The value in a run.
    pub fn evaluate(&self, bindings: &Bindings) -> Result<i64> {
        self.evaluate_wide(bindings)?.try_into().map_err(|_| error!(Limit, "a size overflows 64 bits"))
    }

    fn evaluate_wide(&self, bindings: &Bindings) -> Result<i128> {
        let polynomial = match &self.0 {
            Form::Fixed(value) => return Ok(*value),
            Form::Polynomial(polynomial) => polynomial,
        };
        let multiply = |product: i128, atom: &Atom| Result::<_>::Ok(product.saturating_mul(atom.evaluate(bindings)?));
        let evaluate = || {
            polynomial.terms.iter().try_fold(0, |sum: i128, (atoms, coefficient)| {
                Ok(sum.saturating_add(atoms.iter().try_fold(*coefficient, multiply)?))
            })
        };
        if polynomial.weight > LONG { bindings.recall_or(self, evaluate) } else { evaluate() }
    }

    /// The two in ascending order if that is known; else in the order that makes equal pairs equal.
    fn ordered(&self, other: Self) -> Result<[Self; 2], [Self; 2]> {
        let [low, high] = (&other - self).bounds();
        let pair =
            |ascending: bool| if ascending { [self.clone(), other.clone()] } else { [other.clone(), self.clone()] };
        if low >= 0 || high <= 0 { Ok(pair(low >= 0)) } else { Err(pair(*self < other)) }
    }

    fn as_atom(&self) -> Option<&Atom> {
        match &self.0 {
            Form::Polynomial(polynomial) => match &polynomial.terms[..] {
                [(atoms, 1)] if atoms.len() == 1 => atoms.first(),
                _ => None,
            },
            Form::Fixed(_) => None,
        }
    }

    fn bounds(&self) -> [i128; 2] {
        match &self.0 {
            Form::Fixed(value) => [*value; 2],
            Form::Polynomial(polynomial) => polynomial.bounds,
        }
    }

    fn weight(&self) -> usize {
        if let Form::Polynomial(polynomial) = &self.0 { polynomial.weight } else { 0 }
    }

    fn plus(self, other: Self) -> Self {
        match (&self.0, &other.0) {
            (Form::Fixed(a), Form::Fixed(b)) => Self(Form::Fixed(a.saturating_add(*b))),
            (Form::Fixed(0), _) => other,
            (_, Form::Fixed(0)) => self,
            _ => [Terms::from(self), Terms::from(other)].concat().into(),
        }
    }

    fn minus(self, other: Self) -> Self {
        self.plus(-&other)
    }

    fn times(self, other: Self) -> Self {
        match (&self.0, &other.0) {
            (Form::Fixed(a), Form::Fixed(b)) => Self(Form::Fixed(a.saturating_mul(*b))),
            (Form::Fixed(1), _) => other,
            (_, Form::Fixed(1)) => self,
            // Multiplying out would be too large; a quotient by one hides a sum from it.
            _ if self.weight().saturating_mul(other.weight()) > HEAVY * 8 => {
                vec![([self, other].map(|factor| Atom::Quotient([factor, 1.into()])).to_vec(), 1)].into()
            }
            _ => {
                let (left, right) = (Terms::from(self), Terms::from(other));
                let pairs = left.iter().flat_map(|a| right.iter().map(move |b| (a, b)));
                pairs.map(|(a, b)| ([&a.0[..], &b.0].concat(), a.1.saturating_mul(b.1))).collect::<Terms>().into()
            }
        }
    }

    /// Divides the terms that the divisor goes into, and leaves the rest as a quotient.
    fn over(self, divisor: Self) -> Self {
        if let (Form::Fixed(a), Form::Fixed(b)) = (&self.0, &divisor.0)
            && let Some(quotient) = floor_divide(*a, *b)
        {
            return Self(Form::Fixed(quotient));
        }
        let [(factors, scale)] = &Terms::from(divisor.clone())[..] else {
            return Atom::Quotient([self, divisor]).into();
        };
        let (mut whole, mut rest) = (Terms::new(), Terms::new());
        for (atoms, coefficient) in Terms::from(self) {
            let mut left = atoms.clone();
            let cancels =
                factors.iter().all(|factor| left.iter().position(|a| a == factor).map(|i| left.remove(i)).is_some());
            match coefficient.checked_div_euclid(*scale).zip(coefficient.checked_rem_euclid(*scale)) {
                Some((quotient, remainder)) if cancels && (remainder == 0 || atoms.is_empty()) => {
                    whole.push((left, quotient));
                    rest.push((atoms, remainder));
                }
                _ => rest.push((atoms, coefficient)),
            }
        }
        let rest = Atom::Quotient([rest.into(), divisor]);
        let vanishes = rest.parts()[0].is(0) || rest.bounds() == [0, 0];
        Self::from(whole).plus(if vanishes { 0.into() } else { rest.into() })
    }

    fn modulo(self, divisor: Self) -> Self {
        &self - &self / &divisor * divisor
    }
}

fn add_missing<'a>(known: &mut (impl Extend<Symbol> + AsRef<[Symbol]>), symbols: impl IntoIterator<Item = &'a Symbol>) {
    for symbol in symbols {
        known.extend((!known.as_ref().contains(symbol)).then_some(*symbol));
    }
}

impl From<Terms> for Dim {
    fn from(terms: Terms) -> Self {
        let mut sum = BTreeMap::<Vec<Atom>, i128>::new();
        for (mut atoms, coefficient) in terms {
            atoms.sort();
            let total = sum.entry(atoms).or_default();
            *total = total.saturating_add(coefficient);
        }
        let terms: Terms = sum.into_iter().filter(|(_, coefficient)| *coefficient != 0).collect();
        if terms.iter().all(|(atoms, _)| atoms.is_empty()) {
            return Self(Form::Fixed(terms.first().map_or(0, |term| term.1)));
        }
        let (mut bounds, mut weight) = ([0_i128; 2], 0_usize);
        for (atoms, coefficient) in &terms {
            let term = atoms.iter().map(Atom::bounds).fold([*coefficient; 2], |[a, b], [c, d]| {
                let mut corners = [(a, c), (a, d), (b, c), (b, d)].map(|(x, y)| x.saturating_mul(y));
                corners.sort_unstable();
                [corners[0], corners[3]]
            });
            bounds = [0, 1].map(|i| bounds[i].saturating_add(term[i]));
            let weights = atoms.iter().flat_map(|atom| atom.parts().iter().map(Self::weight).chain(iter::once(1)));
            weight = weights.fold(weight, usize::saturating_add);
        }
        let mut symbols = SmallVec::new();
        for atom in terms.iter().flat_map(|(atoms, _)| atoms) {
            let own = if let Atom::Symbol(symbol) = atom { Some(symbol) } else { None };
            add_missing(&mut symbols, atom.parts().iter().flat_map(Self::symbols).chain(own));
        }
        let hash = foldhash::quality::FixedState::default().hash_one(&terms);
        Self(Form::Polynomial(Arc::new(Polynomial { hash, terms, bounds, weight, symbols })))
    }
}

impl From<Dim> for Terms {
    fn from(dim: Dim) -> Self {
        match dim.0 {
            Form::Fixed(value) => vec![(Vec::new(), value)],
            Form::Polynomial(polynomial) => polynomial.terms.clone(),
        }
    }
}

impl From<Atom> for Dim {
    fn from(atom: Atom) -> Self {
        vec![(vec![atom], 1)].into()
    }
}

impl From<Symbol> for Dim {
    fn from(symbol: Symbol) -> Self {
        Atom::Symbol(symbol).into()
    }
}

impl From<&Dim> for Dim {
    fn from(dim: &Dim) -> Self {
        dim.clone()
    }
}

macro_rules! dim_from {
    ($($integer:ty),+) => {$(
        impl From<$integer> for Dim {
            fn from(value: $integer) -> Self {
                Self(Form::Fixed(value as i128))
            }
        }
    )+};
}
dim_from!(i32, i64, usize);

macro_rules! operators {
    ($($name:ident $method:ident $work:ident),+) => {$(
        impl<Other: Into<Dim>> ops::$name<Other> for Dim {
            type Output = Dim;

            fn $method(self, other: Other) -> Dim {
                self.$work(other.into())
            }
        }

        impl<Other: Into<Dim>> ops::$name<Other> for &Dim {
            type Output = Dim;

            fn $method(self, other: Other) -> Dim {
                self.clone().$work(other.into())
            }
        }
    )+};
}
operators!(Add add plus, Sub sub minus, Mul mul times, Div div over, Rem rem modulo);

impl ops::Neg for &Dim {
    type Output = Dim;

    fn neg(self) -> Dim {
        self * -1
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Form::Fixed(value) => value.fmt(f),
            Form::Polynomial(_) => f.write_str("?"),
        }
    }
}
