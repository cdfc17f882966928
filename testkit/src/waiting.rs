//! Tests await events. The only real time in them is the limit after which a wait has failed.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

const PATIENCE: Duration = Duration::from_secs(60);

/// Awaits `event`, and fails the test if it never comes.
pub async fn soon<T>(what: &str, event: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, event).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// State that a test can await.
pub struct Observed<T>(Arc<watch::Sender<T>>);

impl<T> Clone for Observed<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Default> Default for Observed<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Observed<T> {
    pub fn read<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        read(&self.0.borrow())
    }

    pub fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut result = None;
        self.0.send_modify(|state| result = Some(change(state)));
        result.unwrap()
    }

    /// Waits, without limit, until `find` finds something.
    pub async fn find<R>(&self, mut find: impl FnMut(&T) -> Option<R>) -> R {
        let mut found = None;
        let holds = |state: &T| {
            found = find(state);
            found.is_some()
        };
        self.0.subscribe().wait_for(holds).await.unwrap();
        found.unwrap()
    }
}

/// Stops a stand-in at one point, so that a test can act just then.
#[derive(Clone, Debug, Default)]
pub struct Hold {
    reached: CancellationToken,
    released: CancellationToken,
}

impl Hold {
    /// For the stand-in.
    pub async fn wait(&self) {
        self.reached.cancel();
        self.released.cancelled().await;
    }

    pub async fn reached(&self) {
        soon("a hold to be reached", self.reached.cancelled()).await;
    }

    pub(crate) fn signal(&self) -> CancellationToken {
        self.reached.clone()
    }

    pub fn release(&self) {
        self.released.cancel();
    }
}
