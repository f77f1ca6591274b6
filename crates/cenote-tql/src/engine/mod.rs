//! DataFusion, set up for TQL, and the conditions that its code runs under.

mod cases;
mod constants;
mod forget;
mod guards;
mod join_keys;
mod joins;
mod loops;
mod memory;
mod pool;
mod shield;
mod sort;
mod spread;
pub(crate) mod stopping;
mod uniqueness;
mod windows;

use std::{
    any::Any,
    fmt,
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::{Arc, LazyLock},
    task::Poll,
};

use cenote_format::{Error, Result};
use datafusion::{
    execution::{FunctionRegistry, SessionState, SessionStateBuilder},
    physical_plan::ExecutionPlan,
    prelude::SessionConfig,
};

pub(crate) use self::{
    memory::batch_bytes,
    spread::{is_spread, spread},
};
use crate::{
    error::Plainly,
    functions::{self, TensorFunction},
};

/// A physical plan, or a part of one.
pub type Plan = Arc<dyn ExecutionPlan>;

/// Planning recurses as deep as a statement nests, with large frames in a debug build.
const STACK_BYTES: usize = 64 << 20;

/// It holds no table and no thread. All statements with no limit of their own share its memory.
static DEFAULT: LazyLock<Engine> = LazyLock::new(|| {
    Engine::with_limit(memory::default_limit()).expect("DataFusion takes the default settings")
});

/// DataFusion with one session's functions and memory limit. A clone is cheap.
#[derive(Clone)]
pub(crate) struct Engine(Arc<SessionState>);

impl Engine {
    fn with_limit(bytes: u64) -> Result<Self> {
        Self::new(SessionConfig::new(), bytes)
    }

    fn new(mut config: SessionConfig, bytes: u64) -> Result<Self> {
        let rules = joins::rules(bytes, is_spread(&config));
        let options = config.options_mut();
        options.sql_parser.enable_ident_normalization = false;
        options.sql_parser.enable_subquery_sort_elimination = false;
        options.sql_parser.map_string_types_to_utf8view = false;
        options.sql_parser.collect_spans = true;
        // Scans come sorted by `_id`, and merging them streams where sorting again would not.
        options.optimizer.prefer_existing_sort = true;
        options.optimizer.enable_round_robin_repartition = false;
        // A part of a plan may run twice, and such a filter would keep what the first run learnt.
        options.set("datafusion.optimizer.enable_dynamic_filter_pushdown", "false").plainly()?;
        // DataFusion's two kinds of plan disagree on whether `IS TRUE` and its like can be NULL.
        options.execution.skip_physical_aggregate_schema_check = true;
        let runtime = memory::limited(options, bytes.min(isize::MAX as u64) as usize)?;
        let builder = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(runtime)
            .with_default_features()
            .with_optimizer_rules(guards::rules())
            .with_physical_optimizer_rules(rules)
            .with_query_planner(Arc::new(join_keys::Planner));
        Ok(Self(Arc::new(builder.build())))
    }

    /// Adds a function, in place of any earlier one of its name.
    pub(crate) fn register(&mut self, function: TensorFunction) -> Result<()> {
        function.check()?;
        Arc::make_mut(&mut self.0).register_udf(functions::unbound_user(function)).plainly()?;
        Ok(())
    }

    /// Gives later statements a pool of this many bytes to share.
    pub(crate) fn set_memory_limit(&mut self, bytes: u64) -> Result<()> {
        if bytes < memory::LEAST {
            return Err(Error::invalid(format!(
                "a memory limit of {bytes} bytes is too small: the least is {} MiB",
                memory::LEAST >> 20
            )));
        }
        let mut limited = Self::with_limit(bytes)?;
        for function in self.0.scalar_functions().values().filter_map(|own| functions::user(own)) {
            limited.register(function.clone())?;
        }
        *self = limited;
        Ok(())
    }

    /// The state for one statement, which fixes `NOW()`.
    pub(crate) fn state(&self) -> SessionState {
        let mut state = self.0.as_ref().clone();
        state.mark_start_execution();
        state
    }
}

impl Default for Engine {
    fn default() -> Self {
        DEFAULT.clone()
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Engine").field(&self.0.runtime_env().memory_pool).finish()
    }
}

/// The state for one statement outside any session.
pub(crate) fn state() -> SessionState {
    DEFAULT.state()
}

/// The state that knows SQL's functions and no others.
pub(crate) fn plain() -> &'static SessionState {
    &DEFAULT.0
}

pub(crate) fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no reason given")
}

/// Runs DataFusion's work on any executor: its tasks go to Cenote's runtime, and a panic is an error.
pub(crate) async fn run<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut work = pin!(work);
    poll_fn(|context| {
        let _runtime = cenote_store::runtime().enter();
        catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(context))).unwrap_or_else(|panic| {
            let cause = panic_text(panic.as_ref());
            Poll::Ready(Err(Error::unsupported(format!(
                "the query engine cannot run this statement: {cause}"
            ))))
        })
    })
    .await
}

/// Like [`run`], on a stack that is deep enough to plan any statement within the limits.
pub(crate) async fn plan<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut work = Box::pin(run(work));
    poll_fn(|context| {
        stacker::maybe_grow(STACK_BYTES / 2, STACK_BYTES, || work.as_mut().poll(context))
    })
    .await
}
