//! A way to the API server that a test can cut.

use std::fs;

use tempfile::NamedTempFile;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::World;

pub struct Relay {
    /// The service account's kubeconfig, through this relay.
    pub kubeconfig: NamedTempFile,
    open: watch::Sender<bool>,
}

impl World {
    pub async fn relay(&self) -> Relay {
        let direct = fs::read_to_string(self.kubeconfig("controller")).unwrap();
        let server = direct.split("https://").nth(1).unwrap().split('"').next().unwrap().to_string();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let kubeconfig = NamedTempFile::new().unwrap();
        fs::write(&kubeconfig, direct.replace(&server, &listener.local_addr().unwrap().to_string())).unwrap();
        let (open, state) = watch::channel(true);
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let (mut state, mut server) = (state.clone(), TcpStream::connect(&server).await.unwrap());
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        _ = state.wait_for(|open| !open) => {}
                        _ = tokio::io::copy_bidirectional(&mut client, &mut server) => {}
                    }
                });
            }
        });
        Relay { kubeconfig, open }
    }
}

impl Relay {
    /// Drops every connection, and each new one.
    pub fn cut(&self) {
        self.open.send_replace(false);
    }

    pub fn mend(&self) {
        self.open.send_replace(true);
    }
}
