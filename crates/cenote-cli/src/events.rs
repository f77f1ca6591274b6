//! The `tracing` events of Cenote's libraries, as lines of text.

use std::{
    fmt::{self, Write},
    sync::RwLock,
};

use cenote_store::secrets::mask_queries;
pub use tracing::Level;
use tracing::{Event, Metadata, Subscriber, field::Field, span};

/// Takes the library's name, as in `store`, the level and the text.
type Listener = fn(&str, Level, String);

static LISTENER: RwLock<Listener> = RwLock::new(|_, _, _| ());

/// Gives this process's events to `listener`, in place of any earlier one.
pub fn listen(listener: Listener) {
    if let Ok(mut current) = LISTENER.write() {
        *current = listener;
    }
    // Only the first call sets it.
    _ = tracing::subscriber::set_global_default(Lines);
}

struct Lines;

fn library<'a>(metadata: &Metadata<'a>) -> Option<&'a str> {
    metadata.target().strip_prefix("cenote_")?.split("::").next()
}

impl Subscriber for Lines {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && library(metadata).is_some()
    }

    fn event(&self, event: &Event<'_>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            _ = match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, "; {name}: {value:?}"),
            };
        });
        if let Some((library, listener)) = library(event.metadata()).zip(LISTENER.read().ok()) {
            listener(library, *event.metadata().level(), mask_queries(&text).into_owned());
        }
    }

    // No span is enabled.
    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}
