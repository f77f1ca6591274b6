//! Functions that a program adds to a session.

use std::{
    fmt,
    hash::{Hash, Hasher},
    ops::RangeInclusive,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use cenote_format::{Column, Content, DType, Error, Result, Schema, Value};

use super::{
    call::{Body, Call, decoded, read},
    is_word,
};
use crate::{engine, types, types::Typed};

type Closure = dyn Fn(&[Value]) -> Result<Value> + Send + Sync;

/// A function of your own for TQL, which works inside one row.
///
/// It is given its arguments with media decoded and labels as class numbers. Where an argument is
/// NULL, so is the result, and it is not called. It may run on several threads at once, more than
/// once for a row, and later for a view's rows, so its result must depend on its arguments alone.
///
/// ```
/// use cenote_format::{Column, DType, Error, Value};
/// use cenote_tql::TensorFunction;
///
/// let zeros = TensorFunction::new("zeros", Column::scalar("", DType::I64), |args| {
///     let tensor = args[0].as_tensor().ok_or_else(|| Error::invalid("expected a tensor"))?;
///     Ok(Value::from(tensor.numbers().filter(|number| number.as_f64() == 0.0).count() as i64))
/// });
/// let zeros = zeros.with_arity(1..=1);
/// ```
#[derive(Clone)]
pub struct TensorFunction {
    name: Arc<str>,
    arity: RangeInclusive<usize>,
    returns: Column,
    body: Arc<Closure>,
}

impl TensorFunction {
    /// A function whose results have the type of the column `returns`, whatever that is called.
    ///
    /// Each result is checked as a write to that column would be. Queries may spell `name` in any case.
    pub fn new(
        name: &str,
        returns: Column,
        body: impl Fn(&[Value]) -> Result<Value> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.to_lowercase().into(),
            arity: 0..=usize::MAX,
            returns: returns.with_name("result"),
            body: Arc::new(body),
        }
    }

    /// Refuses, before a query runs, a call with any other number of arguments.
    #[must_use]
    pub fn with_arity(self, arity: RangeInclusive<usize>) -> Self {
        Self { arity, ..self }
    }

    /// Its name, in lower case.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn arity(&self) -> &RangeInclusive<usize> {
        &self.arity
    }

    /// Refuses a name that no query could call, and a type that no column could have.
    pub(crate) fn check(&self) -> Result<()> {
        let name = self.name();
        if !is_word(name) || !name.starts_with(|first: char| !first.is_ascii_digit()) {
            return Err(Error::invalid(format!(
                "{name:?} cannot name a function: use ASCII letters, digits and _, and no digit first"
            )));
        }
        if name == "unnest" || super::function_names().contains(&name.to_uppercase()) {
            return Err(Error::invalid(format!(
                "{} is built in; choose another name",
                name.to_uppercase()
            )));
        }
        Schema::new([self.returns.clone()]).map(drop).map_err(|error| error.within(name))
    }

    pub(crate) fn bind(&self, args: Vec<Typed>) -> Result<Typed> {
        let mut returns = self.returns.clone();
        // A plan needs a dtype for arithmetic, and this one holds any that a row may have.
        if returns.kind().content() == Content::Media && returns.dtype().is_none() {
            returns = returns.with_dtype(DType::F64);
        }
        let call = Call::new("user function", returns, Body::User(self.clone()));
        Ok(call.on(args.into_iter().map(read).collect()))
    }

    pub(super) fn apply(&self, args: &[Value], columns: &[Column]) -> Result<Value> {
        let kinds = columns.iter().map(Column::kind);
        let args = args.iter().zip(kinds).map(|(arg, kind)| decoded(arg, kind));
        let args: Vec<Value> = args.collect::<Result<_>>()?;
        let result =
            catch_unwind(AssertUnwindSafe(|| (self.body)(&args))).unwrap_or_else(|panic| {
                Err(Error::invalid(format!("it panicked: {}", engine::panic_text(panic.as_ref()))))
            });
        match self.returns.admit(result?)? {
            Value::Link(link) => Ok(link.sample().clone()),
            value => Ok(value),
        }
    }
}

impl fmt::Debug for TensorFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}(…) -> {}", self.name, types::shown(&self.returns).type_name())
    }
}

/// A session's function while DataFusion resolves names. A session has one function of a name.
#[derive(Debug)]
pub(super) struct Named(pub(super) TensorFunction);

impl AsRef<str> for Named {
    fn as_ref(&self) -> &str {
        self.0.name()
    }
}

impl PartialEq for Named {
    fn eq(&self, other: &Self) -> bool {
        self.0.name == other.0.name
    }
}

impl Eq for Named {}

impl Hash for Named {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.name.hash(state);
    }
}
