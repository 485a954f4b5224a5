//! The flags of kOps' nodeup that have no counterpart among ours.

use clap::{Arg, ArgAction, Args, Command};
use nodeup_types::{GoDuration, go_boolean};

/// Logs always go to stderr, so these are taken and have no effect.
const KLOG_WITH_VALUE: [&str; 7] = [
    "vmodule",
    "log_dir",
    "log_file",
    "log_file_max_size",
    "log_backtrace_at",
    "stderrthreshold",
    "alsologtostderrthreshold",
];
const KLOG_BOOLEAN: [&str; 7] = [
    "logtostderr",
    "alsologtostderr",
    "add_dir_header",
    "skip_headers",
    "skip_log_headers",
    "one_output",
    "legacy_stderr_threshold_behavior",
];

#[derive(Debug, Args)]
#[command(next_help_heading = "With a kOps config")]
pub(crate) struct KopsFlags {
    /// Install and start kops-configuration.service, which runs nodeup with the other flags
    #[arg(long, global = true, value_name = "BOOL", num_args = 0..=1, require_equals = true, hide_default_value = true)]
    #[arg(action = ArgAction::Set, default_value = "false", default_missing_value = "true", value_parser = go_boolean)]
    pub(crate) install_systemd_unit: bool,
    /// How often to run again after a failure; negative is for ever [default: -1 on a kOps node, else 0]
    #[arg(long, global = true, value_name = "COUNT", allow_negative_numbers = true)]
    pub(crate) retries: Option<i64>,
    /// The pause before each of those runs
    #[arg(long, global = true, value_name = "DURATION", default_value = "30s")]
    pub(crate) retry_pause: GoDuration,
}

pub(super) fn with_klog_flags(command: Command) -> Command {
    let flag = |name| Arg::new(name).long(name).global(true).hide(true);
    let boolean =
        |name| flag(name).num_args(0..=1).require_equals(true).default_missing_value("true").value_parser(go_boolean);
    command.args(KLOG_WITH_VALUE.map(flag)).args(KLOG_BOOLEAN.map(boolean))
}
