//! The sockets, and TLS on them.

use std::{
    fs, io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::{Duration, SystemTime},
};

use axum::{
    Router,
    serve::{Listener, ListenerExt},
};
use nightjar_store::Home;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::sync::CancellationToken;

use crate::{Settings, Tls};

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
const MOST_HANDSHAKES: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error("cannot listen on {0}: {1}")]
    Bind(SocketAddr, io::Error),
    #[error("`server.tls.{0}` cannot be read as a PEM file: {1}")]
    Pem(&'static str, rustls::pki_types::pem::Error),
    #[error("`server.tls` cannot be used: {0}")]
    Tls(#[from] rustls::Error),
}

pub struct Listeners {
    plain: TcpListener,
    local: SocketAddr,
    tls: Option<TlsListener>,
}

impl Listeners {
    pub async fn bind(settings: &Settings, home: &Home) -> Result<Self, ListenError> {
        let bind = async |address: SocketAddr| {
            let bound = TcpListener::bind(address).await.and_then(|socket| Ok((socket.local_addr()?, socket)));
            bound.map_err(|cause| ListenError::Bind(address, cause))
        };
        let (local, socket) = bind(settings.listen).await?;
        let Some(Tls { certificate, key }) = &settings.tls else { return Ok(Self { plain: socket, local, tls: None }) };
        let files = Tls { certificate: home.path().join(certificate), key: home.path().join(key) };
        let (loaded, acceptor) = (modified(&files), acceptor(&files)?);
        let tls = TlsListener { socket, files, loaded, acceptor, handshakes: JoinSet::new() };
        // The certificate does not name this machine, so its own commands get a port of their own.
        let (local, plain) = bind((Ipv4Addr::LOCALHOST, 0).into()).await?;
        Ok(Self { plain, local, tls: Some(tls) })
    }

    /// Where a client on this machine finds the Host.
    pub fn local_url(&self) -> String {
        let mut address = self.local;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        format!("http://{address}")
    }

    pub(crate) async fn serve(self, router: Router, stop: CancellationToken) -> io::Result<()> {
        let (plain, tls) = (self.plain.tap_io(|stream| drop(stream.set_nodelay(true))), self.tls);
        let service = || router.clone().into_make_service_with_connect_info::<SocketAddr>();
        let stopped = || stop.clone().cancelled_owned();
        let plain = axum::serve(plain, service()).with_graceful_shutdown(stopped());
        let Some(tls) = tls else { return plain.await };
        let tls = tls.tap_io(|stream| drop(stream.get_ref().0.set_nodelay(true)));
        let tls = axum::serve(tls, service()).with_graceful_shutdown(stopped());
        tokio::try_join!(plain.into_future(), tls.into_future()).map(drop)
    }
}

fn acceptor(files: &Tls) -> Result<TlsAcceptor, ListenError> {
    let chain = CertificateDer::pem_file_iter(&files.certificate).and_then(Iterator::collect);
    let chain = chain.map_err(|cause| ListenError::Pem("certificate", cause))?;
    let key = PrivateKeyDer::from_pem_file(&files.key).map_err(|cause| ListenError::Pem("key", cause))?;
    #[allow(deprecated, reason = "it takes the process's provider, which the Host has chosen")]
    let builder = rustls::ServerConfig::builder();
    Ok(Arc::new(builder.with_no_client_auth().with_single_cert(chain, key)?).into())
}

fn modified(files: &Tls) -> [Option<SystemTime>; 2] {
    [&files.certificate, &files.key].map(|path| fs::metadata(path).and_then(|file| file.modified()).ok())
}

struct TlsListener {
    socket: TcpListener,
    files: Tls,
    loaded: [Option<SystemTime>; 2],
    acceptor: TlsAcceptor,
    /// Side by side, so that a silent peer holds up nobody.
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl TlsListener {
    fn take_up_renewal(&mut self) {
        let now = modified(&self.files);
        if std::mem::replace(&mut self.loaded, now) != now {
            match acceptor(&self.files) {
                Ok(renewed) => self.acceptor = renewed,
                Err(error) => tracing::warn!(%error, "keeping the earlier certificate"),
            }
        }
    }
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, peer) = Listener::accept(&mut self.socket), if self.handshakes.len() < MOST_HANDSHAKES => {
                    self.take_up_renewal();
                    let handshake = tokio::time::timeout(HANDSHAKE_TIME, self.acceptor.accept(stream));
                    self.handshakes.spawn(async move { Some((handshake.await.ok()?.ok()?, peer)) });
                }
                Some(ended) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = ended {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}
