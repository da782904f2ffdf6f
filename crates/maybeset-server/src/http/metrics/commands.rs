//! What Redis clients have sent.

use std::sync::atomic::Ordering::Relaxed;

use super::exposition::Exposition;
use crate::model::CommandCounts;

pub fn render_commands(
    CommandCounts { commands, errors, connections }: &CommandCounts,
    out: &mut Exposition,
) {
    for (name, count) in
        commands.iter().map(|(name, count)| (name, count.load(Relaxed))).filter(|row| row.1 > 0)
    {
        out.add(
            "resp_commands_total",
            "Commands from Redis clients.",
            format!(r#"{{command="{name}"}}"#),
            count as f64,
        );
    }
    out.add("resp_errors_total", "Errors sent to Redis clients.", "", errors.load(Relaxed) as f64);
    out.add(
        "resp_connections",
        "The Redis clients that are connected.",
        "",
        connections.load(Relaxed) as f64,
    );
}
