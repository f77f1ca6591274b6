//! DataFusion, set up for TQL, and the conditions that its code runs under.

use std::{
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::{Arc, LazyLock},
    task::Poll,
};

use cenote_format::{Error, Result};
use datafusion::{
    execution::{SessionState, SessionStateBuilder},
    prelude::{SessionConfig, SessionContext},
};

use crate::fetch::FetchPlanner;

/// Planning recurses as deep as a statement nests, with large frames in a debug build.
const STACK_BYTES: usize = 64 << 20;

/// The context holds no table and no thread, so all statements share it.
static CONTEXT: LazyLock<SessionContext> = LazyLock::new(|| {
    let mut config = SessionConfig::new();
    let options = config.options_mut();
    options.sql_parser.enable_ident_normalization = false;
    options.sql_parser.enable_subquery_sort_elimination = false;
    options.sql_parser.map_string_types_to_utf8view = false;
    options.sql_parser.collect_spans = true;
    // Scans come sorted by `_id`, and merging them streams where sorting again would not.
    options.optimizer.prefer_existing_sort = true;
    options.optimizer.enable_round_robin_repartition = false;
    let builder = SessionStateBuilder::new().with_config(config).with_default_features();
    SessionContext::new_with_state(builder.with_query_planner(Arc::new(FetchPlanner)).build())
});

/// The state for one statement, which fixes `NOW()`.
pub(crate) fn state() -> SessionState {
    CONTEXT.state()
}

/// Whether SQL has a function of this name that works on one row.
pub(crate) fn is_scalar_function(name: &str) -> bool {
    CONTEXT.state_ref().read().scalar_functions().contains_key(name)
}

/// Whether SQL has an aggregate of this name.
pub(crate) fn is_aggregate(name: &str) -> bool {
    CONTEXT.state_ref().read().aggregate_functions().contains_key(name)
}

/// Whether SQL has a window function of this name.
pub(crate) fn is_window_function(name: &str) -> bool {
    CONTEXT.state_ref().read().window_functions().contains_key(name)
}

/// The names of all SQL's functions, sorted.
pub(crate) fn function_names() -> Vec<String> {
    let state = state();
    let scalars = state.scalar_functions().keys();
    let mut names: Vec<_> = scalars
        .chain(state.aggregate_functions().keys())
        .chain(state.window_functions().keys())
        .cloned()
        .collect();
    names.sort();
    names
}

/// Runs DataFusion's work on any executor: its tasks go to Cenote's runtime, and a panic is an error.
pub(crate) async fn run<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut work = pin!(work);
    poll_fn(|context| {
        let _runtime = cenote_store::runtime().enter();
        catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(context))).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let cause =
                text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no reason given");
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
