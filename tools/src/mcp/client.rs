//! Our end of a connection. It offers a server nothing (no sampling, roots or questions), and refuses one that floods.

use std::{
    future::pending,
    io::{self, Cursor},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use futures_util::StreamExt;
use rmcp::{
    ErrorData, RoleClient, Service,
    model::{
        ClientCapabilities, ClientConfig, ClientResult, ErrorCode, Implementation, ProtocolVersion, ServerNotification,
        ServerRequest,
    },
    service::{NotificationContext, RequestContext},
};
use tokio::{
    io::AsyncRead,
    process::ChildStdout,
    sync::{Notify, SetOnce},
};
use tokio_util::io::StreamReader;

use super::Trouble;
use crate::json_lines;

const MOST_IN_A_MINUTE: u32 = 10_000;

#[derive(Clone, Default)]
pub(super) struct Client {
    pub tools_changed: Arc<Notify>,
    pace: Arc<Mutex<Pace>>,
    refusal: Arc<SetOnce<Trouble>>,
}

/// In real time, since it guards the processor.
#[derive(Default)]
struct Pace {
    since: Option<Instant>,
    count: u32,
}

impl Pace {
    fn count(&mut self) -> Result<(), Trouble> {
        if self.since.is_none_or(|since| since.elapsed() > Duration::from_secs(60)) {
            *self = Self { since: Some(Instant::now()), count: 0 };
        }
        self.count += 1;
        let flood = || Trouble::Failed(format!("it sent more than {MOST_IN_A_MINUTE} messages in a minute"));
        (self.count <= MOST_IN_A_MINUTE).then_some(()).ok_or_else(flood)
    }
}

impl Client {
    /// Returns once the server has passed a limit.
    pub async fn refused(&self) -> Trouble {
        self.refusal.wait().await.clone()
    }

    pub async fn unless_refused<T>(&self, work: impl Future<Output = Result<T, Trouble>>) -> Result<T, Trouble> {
        tokio::select! {
            done = work => done,
            trouble = self.refused() => Err(trouble),
        }
    }

    /// rmcp would discard an endless line for ever. After a refusal this stalls: an end would hide the reason.
    pub fn screen(&self, stdout: ChildStdout) -> impl AsyncRead + Send + Unpin + use<> {
        let (refusal, mut pace) = (self.refusal.clone(), Pace::default());
        let lines = json_lines::read(stdout).then(move |line| {
            let line = pace.count().and(line.map_err(Trouble::failed)).map_err(|trouble| _ = refusal.set(trouble));
            async move {
                let Ok(line) = line else { return pending().await };
                io::Result::Ok(Cursor::new(line + "\n"))
            }
        });
        StreamReader::new(lines.boxed())
    }

    fn count(&self) {
        if let Err(trouble) = self.pace.lock().unwrap_or_else(PoisonError::into_inner).count() {
            let _ = self.refusal.set(trouble);
        }
    }
}

impl Service<RoleClient> for Client {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(ClientCapabilities::default(), Implementation::new("nightjar", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn handle_request(
        &self,
        request: ServerRequest,
        _: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        self.count();
        match request {
            ServerRequest::PingRequest(_) => Ok(ClientResult::empty(())),
            _ => Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "this client only calls tools", None)),
        }
    }

    async fn handle_notification(
        &self,
        notification: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        self.count();
        if let ServerNotification::ToolListChangedNotification(_) = notification {
            self.tools_changed.notify_one();
        }
        Ok(())
    }
}
