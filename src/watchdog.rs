//! What systemd is told. Elsewhere none of this does anything.

use nightjar_store::Db;
use sd_notify::NotifyState;

pub(crate) fn tell(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "the service manager could not be told");
    }
}

/// A Host whose runtime or database hangs falls silent, and is restarted.
pub(crate) async fn feed(db: Db) {
    let Some(patience) = sd_notify::watchdog_enabled() else { return };
    loop {
        if !db.is_busy() {
            // An error is an answer too: a restart does not mend a full disk.
            drop(db.write().await);
        }
        tell(NotifyState::Watchdog);
        db.clock().sleep("watchdog", patience / 3).await;
    }
}
