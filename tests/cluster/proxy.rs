//! `HTTPS_PROXY`, `NO_PROXY` and `SSL_CERT_FILE` in the environment of the built controller.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ibmcloud_provider::machine::Phase;
use ibmcloud_provider::machine::names::condition;
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::NamedTempFile;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt as _, copy_bidirectional};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

use crate::common::{assert_hidden, listen, read_message};
use crate::support::*;

/// Loopback addresses never go through a proxy. This is not one, yet it needs no DNS and leads to 127.0.0.1.
const HOST: &str = "0.0.0.0";
const LOGIN: &str = "user:marker-proxy-password";

/// A world whose cloud has TLS from a private CA, and a proxy that leads only there.
struct Network {
    world: World,
    port: u16,
    ca: NamedTempFile,
    proxy: String,
    /// The head of each request to the proxy.
    tunnels: Arc<Mutex<Vec<String>>>,
}

fn authority(name: &str) -> (CertifiedIssuer<'static, KeyPair>, NamedTempFile) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    let (ca, file) =
        (CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap(), NamedTempFile::new().unwrap());
    std::fs::write(&file, ca.pem()).unwrap();
    (ca, file)
}

fn acceptor(ca: &CertifiedIssuer<'static, KeyPair>) -> TlsAcceptor {
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new([HOST.to_owned()]).unwrap().signed_by(&key, ca).unwrap();
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config =
        config.with_single_cert(vec![leaf.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into());
    Arc::new(config.unwrap()).into()
}

async fn forward(mut client: impl AsyncRead + AsyncWrite + Unpin, to: String) -> Option<()> {
    copy_bidirectional(&mut client, &mut TcpStream::connect(to).await.ok()?).await.map(drop).ok()
}

impl Network {
    async fn new() -> Self {
        let (world, (issuer, ca)) = (World::new().await, authority("a private CA"));
        let (tls, mock) = (acceptor(&issuer), world.cloud.endpoints().iam.replace("http://", ""));
        let secure = listen(move |client| {
            let (accepted, mock) = (tls.accept(client), mock.clone());
            async move { forward(accepted.await.ok()?, mock).await }
        });
        let (secure, tunnels) = (secure.await, Arc::new(Mutex::new(Vec::new())));
        let log = tunnels.clone();
        let proxy = listen(move |mut client| {
            let log = log.clone();
            async move {
                let (head, _) = read_message(&mut client).await?;
                log.lock().push(head);
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.ok()?;
                forward(client, secure.to_string()).await
            }
        });
        let proxy = format!("http://{LOGIN}@{}", proxy.await);
        world.point_at(&format!("https://{HOST}:{}", secure.port())).await;
        Self { world, port: secure.port(), ca, proxy, tunnels }
    }

    fn start(&self, ca: &NamedTempFile, no_proxy: &str) -> Controller {
        self.world.start_with(|command| {
            command.env("HTTPS_PROXY", &self.proxy).env("NO_PROXY", no_proxy).env("SSL_CERT_FILE", ca.path());
            command.args(self.world.flags(&["--v=10", "--poll-interval=1s"]))
        })
    }

    async fn bring_up(&self, name: &str) {
        self.world.add_machine(name).await;
        self.world.machine_in(name, Phase::Provisioned).await;
    }
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn the_cloud_is_reached_through_https_proxy_once_ssl_cert_file_holds_its_ca() {
    let network = Network::new().await;
    let (_, other_ca) = authority("another CA");
    let distrustful = network.start(&other_ca, "");
    network.world.add_machine("a").await;
    let refused =
        network.world.machine_where("a", |m| m.waiting_for().is_some_and(|why| carries(why, "UnknownIssuer"))).await;
    assert!(refused.status.is(condition::INSTANCE_EXISTS, "Unknown"), "{refused:#?}");
    assert_eq!(network.world.cloud.calls(), []);
    let log = distrustful.log();
    drop(distrustful);

    let controller = network.start(&network.ca, ".cluster.local,172.30.0.0/16");
    network.bring_up("b").await;

    let (tunnels, login) = (network.tunnels.lock().clone(), BASE64_STANDARD.encode(LOGIN));
    let to_the_cloud = |head: &String| head.starts_with(&format!("CONNECT {HOST}:{} ", network.port));
    assert!(
        !tunnels.is_empty() && tunnels.iter().all(|head| to_the_cloud(head) && head.contains(&login)),
        "{tunnels:?}"
    );
    assert_hidden([LOGIN], &format!("{refused:?}{log}{}", controller.log()));
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn no_proxy_exempts_the_cloud_in_each_of_gos_spellings() {
    let network = Network::new().await;
    let entries = [HOST.into(), format!("{HOST}/8"), format!("{HOST}:{}", network.port), "*".into()];
    for (number, entry) in entries.iter().enumerate() {
        let _controller = network.start(&network.ca, &format!(".cluster.local, {entry},"));
        network.bring_up(&format!("worker-{number}")).await;
        assert_eq!(*network.tunnels.lock(), [""; 0], "NO_PROXY={entry}");
    }
}
