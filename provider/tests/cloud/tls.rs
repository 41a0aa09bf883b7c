use std::net::SocketAddr;
use std::sync::Arc;

use ibmcloud_provider::cloud::ErrorKind;
use mock_ibmcloud::{Change, Console};
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;
use tokio::io::{AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

use crate::server::{hang_up_after, read_request, reply};
use crate::world::{World, assert_says};

/// A reserved name that only the test's proxy can reach. The client never resolves it.
const HOST: &str = "vpc.example.test";

async fn serve<F: Future<Output = ()> + Send + 'static>(
    handle: impl Fn(TcpStream) -> F + Send + 'static,
) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        loop {
            let (stream, _) = listener.accept().await.unwrap();
            tokio::spawn(handle(stream));
        }
    });
    address
}

/// The mock behind TLS from a private CA, as `name`. Returns its address and the CA.
async fn front(world: &World, name: &str) -> (SocketAddr, String) {
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.distinguished_name.push(DnType::CommonName, "a private CA");
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &ca).unwrap();
    let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![leaf.der().clone()], key);
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let mock = url::Url::parse(&world.mock.endpoints().vpc).unwrap().socket_addrs(|| None).unwrap()[0];
    let address = serve(move |stream| {
        let accepted = acceptor.accept(stream);
        async move {
            let Ok(mut stream) = accepted.await else { return };
            let mut request = read_request(&mut stream).await;
            let mut mock = TcpStream::connect(mock).await.unwrap();
            if request.contains("console_access_token") {
                return hang_up_after(stream, &secure_grant(&request, mock).await).await;
            }
            // One request a connection, so that a console's token request always comes by here.
            if !request.contains("upgrade: websocket") {
                request = closing(&request);
            }
            mock.write_all(request.as_bytes()).await.unwrap();
            let _ = copy_bidirectional(&mut stream, &mut mock).await;
        }
    });
    (address.await, ca.pem())
}

fn closing(request: &str) -> String {
    request.replacen("\r\n", "\r\nconnection: close\r\n", 1)
}

/// The mock's console grant, with an `href` that leads back through the front.
async fn secure_grant(request: &str, mut mock: TcpStream) -> String {
    mock.write_all(closing(request).as_bytes()).await.unwrap();
    let answer = read_request(&mut mock).await;
    let grant: serde_json::Value = serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap();
    let path = url::Url::parse(grant["href"].as_str().unwrap()).unwrap().path().to_owned();
    reply(200, &[], json!({"access_token": grant["access_token"], "href": format!("wss://{HOST}{path}")}))
}

/// A proxy that tunnels every CONNECT to `target`. Returns its URL and the first line of each request.
async fn proxy(target: SocketAddr) -> (String, Arc<Mutex<Vec<String>>>) {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let log = requests.clone();
    let address = serve(move |mut stream| {
        let log = log.clone();
        async move {
            let request = read_request(&mut stream).await;
            log.lock().extend(request.lines().next().map(String::from));
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let _ = copy_bidirectional(&mut stream, &mut TcpStream::connect(target).await.unwrap()).await;
        }
    });
    (format!("http://{}", address.await), requests)
}

fn vpc_url(world: &World, host: impl std::fmt::Display) -> String {
    format!("https://{host}{}", url::Url::parse(&world.mock.endpoints().vpc).unwrap().path())
}

#[tokio::test]
async fn a_private_ca_is_trusted_only_once_it_is_given() {
    let world = World::new();
    let (address, ca) = front(&world, "127.0.0.1").await;
    let url = vpc_url(&world, address);
    let world = world.vpc_at(&url);

    let error = world.cloud().delete(&world.vpc, "a").await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::NeedsPerson);
    assert_says(&error, "add that CA");

    let world = world.with(|ibm| ibm.root_certificates(ca.as_bytes()).unwrap());
    world.create("a").await.unwrap();
}

#[tokio::test]
async fn a_certificate_for_another_name_is_refused() {
    let world = World::new();
    let (address, ca) = front(&world, HOST).await;
    let url = vpc_url(&world, address);
    let world = world.vpc_at(&url).with(|ibm| ibm.root_certificates(ca.as_bytes()).unwrap());
    assert_says(&world.cloud().read_vpc(&world.vpc).await.unwrap_err(), "certificate");
    assert_eq!(world.calls(), 1, "only IAM was reached");
}

#[tokio::test]
async fn calls_and_the_console_go_through_the_proxy_but_loopback_does_not() {
    let world = World::new();
    let (address, ca) = front(&world, HOST).await;
    let (proxy, requests) = proxy(address).await;
    let url = vpc_url(&world, HOST);
    let world = world.with(|ibm| ibm.root_certificates(ca.as_bytes()).unwrap().proxy(&proxy).unwrap()).vpc_at(&url);
    let id = world.existing(1).remove(0);
    world.mock.configure(|settings| settings.console = Console::Brief);
    world.mock.change(&id, Change::ConsoleText("login:".into())).unwrap();

    world.cloud().read_vpc(&world.vpc).await.unwrap();
    assert!(
        world.cloud().open_console(&id, false).await.unwrap().read().await.unwrap().unwrap().starts_with(b"login:")
    );

    assert_eq!(*requests.lock(), vec![format!("CONNECT {HOST}:443 HTTP/1.1"); 3]);
}

#[test]
fn options_that_cannot_be_read_are_refused_by_name() {
    assert_says(&World::new().ibm.root_certificates(b"not PEM").unwrap_err(), "root certificates");
    assert_says(&World::new().ibm.proxy("http://").unwrap_err(), "proxy");
}
