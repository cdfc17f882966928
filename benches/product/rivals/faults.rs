//! One message meets one fault. Is it answered exactly once, with no further word from the owner?

use std::{num::NonZero, thread::available_parallelism, time::Duration};

use futures_util::future::join_all;
use nightjar_testkit::{Hold, chat::Fault, model::Answer};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, sleep_until},
};

use super::{
    attempt,
    bot::{Bot, PAUSE, Question},
    launcher::Launcher,
    script, setting,
    table::{Column, FAILED},
};

const OUTAGE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
enum Case {
    Down,
    KilledThinking,
    KilledLimited,
    KilledDelivered,
    ReceiptLost,
    ModelOutage,
    TelegramOutage,
}

const CASES: [(&str, Case); 7] = [
    ("Sent while the bot is down", Case::Down),
    ("kill -9 while the model thinks", Case::KilledThinking),
    ("kill -9 while the send is rate-limited", Case::KilledLimited),
    ("kill -9 after delivery, before the receipt", Case::KilledDelivered),
    ("Connection drops after delivery", Case::ReceiptLost),
    ("Model down for 20 s", Case::ModelOutage),
    ("Telegram rate-limits for 20 s", Case::TelegramOutage),
];

/// The cases wait side by side. But a starved bot could sleep through a fault, so each works only with a core to itself.
pub async fn measure(launcher: &Launcher) -> Column {
    let cores = Semaphore::new(available_parallelism().map_or(1, NonZero::get));
    let wanted = setting("RIVALS_FAULTS", String::new());
    let cases = CASES.into_iter().filter(|(name, _)| wanted.split(',').any(|words| name.contains(words)));
    let judge =
        async |(name, case)| (name, attempt(judge(launcher, name, case, &cores)).await.unwrap_or(FAILED.into()));
    let column = join_all(cases.map(judge)).await;
    assert!(!column.is_empty(), "no fault's name holds RIVALS_FAULTS={wanted}");
    column
}

async fn judge(launcher: &Launcher, name: &str, case: Case, cores: &Semaphore) -> String {
    let patience = Duration::from_secs(setting("RIVALS_PATIENCE", 120));
    let core = cores.acquire().await.unwrap();
    let mut bot = Bot::new(launcher);
    bot.start().await;
    bot.reply_time().await;
    sleep(PAUSE).await;
    let outage_ends = Instant::now() + OUTAGE;
    let question = case.inflict(&mut bot).await;
    drop(core);

    if matches!(case, Case::ModelOutage | Case::TelegramOutage) {
        sleep_until(outage_ends).await;
        mend(&bot);
    }
    if bot.shows(1, &question, patience).await {
        bot.shows(2, &question, patience / 3).await;
    }
    let chat = bot.telegram.shown();
    let verdict = match question.answers_in(&chat) {
        0 => "no answer".into(),
        1 => "once".into(),
        2 => "twice".into(),
        more => format!("{more} times"),
    };
    let said: Vec<_> = question.after(&chat).iter().map(|shown| format!("{:.100}", shown.text)).collect();
    eprintln!("  {name}: {verdict}. The bot said {said:?}");
    verdict
}

impl Case {
    /// Returns once the question has met the fault, and a bot that was killed polls again.
    async fn inflict(self, bot: &mut Bot) -> Question {
        let question = match self {
            Self::Down => {
                bot.kill().await;
                let question = bot.ask();
                bot.start().await;
                return question;
            }
            Self::KilledThinking => ask_until_thinking(bot, Answer::prose("Too late.").after(&Hold::default())).await,
            Self::KilledLimited => ask_until_sending(bot, Fault::RateLimit(5)).await,
            Self::KilledDelivered => ask_until_sending(bot, Fault::HoldAfter(Hold::default())).await,
            Self::ReceiptLost => {
                bot.telegram.fail("sendMessage", Fault::LoseAnswer);
                return ask_until_sent(bot).await;
            }
            Self::ModelOutage => return ask_until_thinking(bot, Answer::error(503, "", "overloaded")).await,
            Self::TelegramOutage => return ask_until_sending(bot, Fault::RateLimit(2)).await,
        };
        sleep(PAUSE).await;
        bot.kill().await;
        mend(bot);
        bot.start().await;
        question
    }
}

/// The model gives `answer` to every request, until it is mended.
async fn ask_until_thinking(bot: &mut Bot, answer: Answer) -> Question {
    bot.model.script(move |_| answer.clone());
    let question = bot.ask();
    bot.model.request_with(&question.text).await;
    question
}

/// Every send meets `fault`, until it is mended.
async fn ask_until_sending(bot: &mut Bot, fault: Fault) -> Question {
    bot.telegram.fail_every_send(Some(fault));
    ask_until_sent(bot).await
}

async fn ask_until_sent(bot: &mut Bot) -> Question {
    let (sends, question) = (bot.telegram.calls("sendMessage").len(), bot.ask());
    bot.telegram.called("sendMessage", sends + 1).await;
    question
}

fn mend(bot: &Bot) {
    bot.model.script(script::respond);
    bot.telegram.fail_every_send(None);
}
