//! Whether a long conversation makes a bot slower or larger.

use super::{
    bot::Bot,
    launcher::Launcher,
    setting,
    table::{Column, milliseconds},
};
use crate::measure::Timings;

pub async fn measure(launcher: &Launcher) -> Column {
    let tenth = setting("RIVALS_GROWTH", 5000_usize).div_ceil(10).max(1);
    let mut bot = Bot::new(launcher);
    bot.start().await;
    let (first, early_memory) = converse(&mut bot, tenth).await;
    converse(&mut bot, 8 * tenth).await;
    let (last, late_memory) = converse(&mut bot, tenth).await;
    bot.kill().await;
    vec![
        ("Messages", (10 * tenth).to_string()),
        ("Reply overhead in the first tenth, ms", milliseconds(first.median())),
        ("Reply overhead in the last tenth, ms", milliseconds(last.median())),
        ("Memory after the first tenth, MiB", format!("{early_memory:.1}")),
        ("Memory at the end, MiB", format!("{late_memory:.1}")),
        ("Start after kill -9, ms", milliseconds(bot.start().await)),
    ]
}

/// Each message follows the last one's answer at once. Returns their times, and the memory afterwards.
async fn converse(bot: &mut Bot, messages: usize) -> (Timings, f64) {
    let mut replies = Vec::new();
    for _ in 0..messages {
        replies.push(bot.reply_time().await);
        // All of them would not fit in memory.
        bot.model.take_requests();
    }
    (Timings::from_iter(replies), bot.processes().resident_mib())
}
