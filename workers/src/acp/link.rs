//! The connection to an agent's process.

use std::{io, path::Path, time::Duration};

use agent_client_protocol::{
    Agent, Client, Error, ErrorCode, Lines, is_incoming_transport_closed, on_receive_notification, on_receive_request,
    schema::ProtocolVersion,
    v1::{
        ConnectionTo, Responder,
        schema::{
            InitializeRequest, LoadSessionRequest, NewSessionRequest, RequestPermissionRequest,
            RequestPermissionResponse, ResumeSessionRequest, SessionNotification, SessionUpdate,
        },
    },
};
use futures_util::{StreamExt, TryStreamExt, future, sink, stream};
use nightjar_store::Clock;
use nightjar_tools::{
    json_lines,
    sandbox::{Captured, Process},
};
use tokio::{
    io::AsyncWriteExt,
    process::{ChildStdin, ChildStdout},
    sync::{mpsc, watch},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Conversation, Cut};

const MOST_BYTES: usize = 256 << 20;
const MOST_LINES: usize = 1_000_000;
const MOST_UNREAD: usize = 1000;
const KEPT_OF_ERRORS: usize = 2000;
/// An agent saves its conversation when its input closes.
const TIME_TO_EXIT: Duration = Duration::from_secs(5);

pub(super) enum Event {
    Update(Box<SessionUpdate>),
    Request(Box<(RequestPermissionRequest, Responder<RequestPermissionResponse>)>),
}

pub(super) struct Link {
    pub events: mpsc::Receiver<Event>,
    connected: watch::Receiver<Option<ConnectionTo<Agent>>>,
    connection: AbortOnDropHandle<Result<(), Error>>,
    errors: AbortOnDropHandle<Captured>,
    process: Process,
}

impl Link {
    pub fn over(mut process: Process) -> Self {
        let ((send, events), (connect, connected)) = (mpsc::channel(1), watch::channel(None));
        let (stdin, stdout, requests) = (process.stdin.take(), process.stdout.take(), send.clone());
        let connection = async move {
            let (stdin, stdout) = stdin.zip(stdout).ok_or_else(Error::internal_error)?;
            let (queue, unread) = mpsc::channel(MOST_UNREAD);
            let lines = Lines::new(sink::unfold(queue, queue_line), read_lines(stdout, send.clone()));
            let on_update = async move |notice: SessionNotification, _: ConnectionTo<Agent>| {
                send.send(Event::Update(notice.update.into())).await.map_err(Error::into_internal_error)
            };
            let on_request = async move |request: RequestPermissionRequest, responder, _: ConnectionTo<Agent>| {
                requests.send(Event::Request(Box::new((request, responder)))).await.map_err(Error::into_internal_error)
            };
            let client = Client.v1().on_receive_notification(on_update, on_receive_notification!());
            let client = client.on_receive_request(on_request, on_receive_request!());
            let stay = async move |agent: ConnectionTo<Agent>| {
                connect.send_replace(Some(agent));
                future::pending().await
            };
            tokio::select! {
                ended = client.connect_with(lines, stay) => ended,
                Err(error) = write_lines(unread, stdin) => Err(Error::into_internal_error(error)),
            }
        };
        let errors = Captured::read(process.stderr.take(), KEPT_OF_ERRORS, None);
        let (connection, errors) = (tokio::spawn(connection), tokio::spawn(errors));
        let (connection, errors) = (AbortOnDropHandle::new(connection), AbortOnDropHandle::new(errors));
        Self { events, connected, connection, errors, process }
    }

    pub async fn agent(&mut self) -> Result<ConnectionTo<Agent>, Error> {
        let connected = self.connected.wait_for(Option::is_some).await;
        connected.ok().and_then(|agent| agent.clone()).ok_or_else(Error::internal_error)
    }

    /// Takes up the `earlier` conversation if the agent can, and otherwise opens a new one. Says which it did.
    pub async fn open(&mut self, folder: &Path, earlier: Option<Conversation>) -> Result<(Conversation, bool), Cut> {
        let mut opening = std::pin::pin!(open_session(self.agent().await?, folder, earlier));
        // Loading replays what the transcript already holds.
        loop {
            tokio::select! {
                biased;
                Some(_) = self.events.recv() => {}
                opened = &mut opening => {
                    let _ = self.events.try_recv();
                    return opened;
                }
            }
        }
    }

    /// Ends the process. Returns how it ended and what it wrote about its troubles.
    pub async fn close(self, clock: &Clock) -> String {
        self.connection.abort();
        let broken = self.connection.await.ok().and_then(Result::err).map(|error| explain(&error));
        clock.within("an agent's exit", TIME_TO_EXIT, self.process.wait()).await;
        let ending = self.process.end().await;
        let errors = self.errors.await.unwrap_or_default().text();
        format!("Its process: {ending}. {}\n{errors}", broken.unwrap_or_default()).trim_end().into()
    }
}

async fn open_session(
    agent: ConnectionTo<Agent>,
    folder: &Path,
    earlier: Option<Conversation>,
) -> Result<(Conversation, bool), Cut> {
    let greeting = agent.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task().await?;
    if greeting.protocol_version != ProtocolVersion::V1 {
        return Err(Cut::Failed("it does not speak version 1 of the protocol".into()));
    }
    if let Some(earlier) = earlier {
        let (able, id) = (greeting.agent_capabilities, earlier.session.clone());
        let resumed = if able.session_capabilities.resume.is_some() {
            agent.send_request(ResumeSessionRequest::new(id, folder)).block_task().await.is_ok()
        } else {
            able.load_session && agent.send_request(LoadSessionRequest::new(id, folder)).block_task().await.is_ok()
        };
        if resumed {
            return Ok((earlier, true));
        }
    }
    let session = agent.send_request(NewSessionRequest::new(folder)).block_task().await?.session_id.to_string();
    Ok((Conversation { session, dollars: 0.0 }, false))
}

/// Never waits, or the library would queue its answers without end for an agent that asks and does not read.
async fn queue_line(queue: mpsc::Sender<String>, line: String) -> io::Result<mpsc::Sender<String>> {
    queue.try_send(line + "\n").map_err(|_| io::Error::other(format!("it left {MOST_UNREAD} messages unread")))?;
    Ok(queue)
}

async fn write_lines(mut unread: mpsc::Receiver<String>, mut stdin: ChildStdin) -> io::Result<()> {
    while let Some(line) = unread.recv().await {
        stdin.write_all(line.as_bytes()).await?;
    }
    Ok(())
}

/// The library queues whatever it is given, so it is given a line only once `events` has room for what comes of it.
fn read_lines(stdout: ChildStdout, events: mpsc::Sender<Event>) -> stream::BoxStream<'static, io::Result<String>> {
    let mut bytes = 0;
    let lines = json_lines::read(stdout).enumerate().map(move |(count, line)| {
        let line = line.map_err(io::Error::other)?;
        bytes += line.len();
        let flood = || io::Error::other(format!("it sent more than {} MiB or {MOST_LINES} lines", MOST_BYTES >> 20));
        (bytes <= MOST_BYTES && count < MOST_LINES).then_some(line).ok_or_else(flood)
    });
    let in_turn = move |line| {
        let events = events.clone();
        async move {
            tokio::task::yield_now().await;
            let _ = events.reserve().await;
            Ok(line)
        }
    };
    // A login shell at the far end of ssh may print a greeting.
    lines.try_filter(|line| future::ready(line.starts_with('{'))).and_then(in_turn).boxed()
}

pub(super) fn explain(error: &Error) -> String {
    match &error.data {
        _ if is_incoming_transport_closed(error) => "it exited before it had finished".into(),
        _ if error.code == ErrorCode::AUTH_REQUIRED => "it is not logged in".into(),
        Some(data) => format!("{} ({data})", error.message),
        None => error.message.clone(),
    }
}
