//! `kill -9` at random moments while messages flow.

use std::time::Duration;

use nightjar_testkit::chat::Shown;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::time::{sleep, timeout};

use super::{bot::Bot, launcher::Launcher, setting, table::Column};

/// About as long as a fast reply takes, so that kills fall into each of its steps.
const MEAN_GAP: Duration = Duration::from_millis(8);
const QUIET: Duration = Duration::from_secs(5);

pub async fn measure(launcher: &Launcher) -> Column {
    let (kills, mut chance) = (setting("RIVALS_KILLS", 300), StdRng::seed_from_u64(setting("RIVALS_SEED", 1)));
    let (mut bot, mut questions) = (Bot::new(launcher), Vec::new());
    for _ in 0..kills {
        bot.start().await;
        for _ in 0..chance.random_range(1..=3) {
            questions.push(bot.ask());
            sleep(MEAN_GAP.mul_f64(-chance.random_range(f64::EPSILON..1.0).ln())).await;
        }
        bot.kill().await;
    }
    bot.start().await;
    bot.reply_time().await;

    // What the owner asks for again is no repeat, so repeats are counted before the presses, and losses after.
    let chat = settled_chat(&bot).await;
    let repeated = questions.iter().filter(|question| question.answers_in(&chat) > 1).count();
    let offers: Vec<_> = chat.iter().filter(|shown| !shown.buttons.is_empty()).collect();
    offers.iter().for_each(|offer| bot.telegram.press(offer, offer.labels()[0]));
    let chat = settled_chat(&bot).await;
    let lost = questions.iter().filter(|question| question.answers_in(&chat) == 0).count();
    let rows = [
        ("Kills", kills),
        ("Messages", questions.len()),
        ("Buttons pressed", offers.len()),
        ("Repeated", repeated),
        ("Lost", lost),
    ];
    rows.into_iter().map(|(row, count)| (row, count.to_string())).collect()
}

async fn settled_chat(bot: &Bot) -> Vec<Shown> {
    loop {
        let chat = bot.telegram.shown();
        let changed = bot.telegram.find_shown(|now| (now.len() != chat.len()).then_some(()));
        if timeout(QUIET, changed).await.is_err() {
            return bot.telegram.shown();
        }
    }
}
