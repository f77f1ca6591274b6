//! Queries a dataset from a DataFusion context of your own, with DataFusion's SQL and TQL's functions.
//!
//! `cargo run -p cenote-tql --example own_context -- DATASET "SELECT shape(image) FROM data LIMIT 5"`

use cenote_tql::datafusion::prelude::SessionContext;
use cenote_version::Dataset;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [location, sql] = &args[..] else {
        return Err("give a dataset and a query on `data`".into());
    };

    let context = SessionContext::new();
    cenote_tql::register(&context, "data", Dataset::open(location.as_str()).await?.snapshot())?;
    cenote_tql::register_functions(&context);
    context.sql(sql).await?.show().await?;
    Ok(())
}
