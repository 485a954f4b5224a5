//! Log lines on stderr. They carry no time, since the journal adds one.

use std::fmt;

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

use crate::show::{Paint, paint, progress};

/// klog's level for debugging.
const DEBUG_VERBOSITY: u32 = 4;

pub(crate) fn start(verbosity: u32) {
    let level = if verbosity >= DEBUG_VERBOSITY { Level::DEBUG } else { Level::INFO };
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    // Libraries log headers and URLs, which may hold secrets.
    let only_ours = Targets::new().with_target("nodeup", level);
    tracing_subscriber::registry().with(lines.event_format(Line(Paint::stderr()))).with(only_ours).init();
}

struct Line(Paint);

impl<S, N> FormatEvent<S, N> for Line
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, context: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        write!(writer, "{}", progress::eraser())?;
        match *event.metadata().level() {
            Level::ERROR => write!(writer, "{} ", self.0.apply(paint::RED, "error:"))?,
            Level::WARN => write!(writer, "{} ", self.0.apply(paint::YELLOW, "warning:"))?,
            _ => {}
        }
        context.format_fields(writer.by_ref(), event)?;
        writeln!(writer)
    }
}
