//! A server before the mock cloud that learns each token, and can be made to quote requests in its errors.

use std::net::SocketAddr;
use std::sync::Arc;

use mock_ibmcloud::MockCloud;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt as _, AsyncWriteExt as _, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use super::markers::{API_KEY, HOSTILE, USER_DATA_MARKER, assert_hidden, assert_is_text};

pub struct Front {
    /// It takes the place of the mock's base URL.
    pub url: String,
    shared: Arc<Shared>,
}

struct Shared {
    mock: String,
    /// How the requests begin that are refused.
    refused: Mutex<Option<String>>,
    tokens: Mutex<Vec<String>>,
}

impl Front {
    /// It serves on the caller's runtime. The mock is made to accept [`API_KEY`].
    pub async fn start(cloud: &MockCloud) -> Self {
        cloud.add_api_key(API_KEY);
        let mock = cloud.endpoints().iam.trim_start_matches("http://").into();
        let shared = Arc::new(Shared { mock, refused: Mutex::default(), tokens: Mutex::default() });
        let served = shared.clone();
        Self { url: format!("http://{}", listen(move |client| served.clone().serve(client)).await), shared }
    }

    /// Refuses the requests that begin with `start`, and no others, with an error that quotes their secrets.
    pub fn echo(&self, start: &str) {
        *self.shared.refused.lock() = Some(start.into());
    }

    pub fn relent(&self) {
        *self.shared.refused.lock() = None;
    }

    /// Fails if `text` holds part of the API key, the user data, a token or a console's URL.
    #[track_caller]
    pub fn assert_no_secret_in(&self, text: &str) {
        let tokens = self.shared.tokens.lock();
        assert!(tokens.len() >= 2, "IAM and a console have each given a token");
        assert_hidden(tokens.iter().map(String::as_str).chain([API_KEY, USER_DATA_MARKER]), text);
    }

    /// Also fails if `text` holds anything that a terminal would act on.
    #[track_caller]
    pub fn assert_fit_to_show(&self, text: &str) {
        self.assert_no_secret_in(text);
        assert_is_text(text);
    }
}

impl Shared {
    /// One request a connection, so that each comes by here.
    async fn serve(self: Arc<Self>, mut client: TcpStream) -> Option<()> {
        let (head, body) = read_message(&mut client).await?;
        if self.refused.lock().as_ref().is_some_and(|start| head.starts_with(start)) {
            return reply(client, "HTTP/1.1 400 Bad Request", &refusal(&head, &body).to_string()).await;
        }
        let mut mock = TcpStream::connect(&self.mock).await.ok()?;
        mock.write_all(format!("{head}{body}").as_bytes()).await.ok()?;
        if header(&head, "upgrade").is_some() {
            return copy_bidirectional(&mut client, &mut mock).await.map(drop).ok();
        }
        let (head, body) = read_message(&mut mock).await?;
        let grant: Value = serde_json::from_str(&body).unwrap_or_default();
        self.tokens.lock().extend(grant["access_token"].as_str().map(String::from));
        let body = body.replace(&self.mock, &client.local_addr().ok()?.to_string());
        reply(client, head.lines().next()?, &body).await
    }
}

fn refusal(head: &str, body: &str) -> Value {
    let fields: Value = serde_json::from_str(body).unwrap_or_default();
    let bearer = header(head, "authorization");
    let other = fields["user_data"].as_str().or(Some(body).filter(|body| body.contains("apikey=")));
    let quoted = other.or(bearer).or(head.lines().next()).unwrap();
    json!({"errors": [{"code": quoted, "message": format!("{HOSTILE} {quoted}")}], "trace": format!("of {quoted}")})
}

async fn reply(mut client: TcpStream, status: &str, body: &str) -> Option<()> {
    let reply = format!("{status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    client.write_all(reply.as_bytes()).await.ok()
}

fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

/// The head and the body of an HTTP request or reply.
pub async fn read_message(stream: &mut (impl AsyncRead + Unpin)) -> Option<(String, String)> {
    let (mut head, mut body) = (String::new(), String::new());
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await.ok()?.into());
    }
    let length = header(&head, "content-length").map_or(0, |length| length.parse().unwrap());
    stream.take(length).read_to_string(&mut body).await.ok()?;
    Some((head, body))
}

/// Hands each connection to a free loopback port to `handle`, for as long as the runtime lasts.
pub async fn listen<F>(handle: impl Fn(TcpStream) -> F + Send + 'static) -> SocketAddr
where
    F: Future<Output = Option<()>> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(handle(stream));
        }
    });
    address
}
