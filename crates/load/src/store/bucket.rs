//! Objects on S3, or on anything that speaks its protocol.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{ClientConfigKey, ObjectStore, ObjectStoreExt, RetryConfig, WriteMultipart, path};
use oncommit_core::{Address, Error, Result, is_loopback};
use tempfile::{NamedTempFile, TempPath};
use tokio::runtime::{Builder, Runtime};

use super::Store;

/// S3 takes 10,000 parts.
const LEAST_PART: u64 = 16 << 20;
const MOST_PARTS: u64 = 9000;

pub struct Bucket {
    url: PathBuf,
    client: AmazonS3,
    runtime: Runtime,
}

/// The bucket that a path is in. None for a path on this machine.
pub fn name(path: &Path) -> Result<Option<&str>> {
    let Some((scheme, rest)) = path.to_str().and_then(|text| text.split_once("://")) else { return Ok(None) };
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    let is_name = !bucket.is_empty() && bucket.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
    if scheme != "s3" || !is_name || prefix.contains('?') || path::Path::parse(prefix).is_err() {
        let help = "write a folder, or s3://BUCKET/PREFIX with the credentials and any endpoint in AWS_… variables";
        return Err(Error::config("this URL names no bucket").help(help));
    }
    Ok(Some(bucket))
}

/// The variables, and then the profile in AWS's own files.
fn settings() -> Result<AmazonS3Builder> {
    let (mut builder, variable) = (AmazonS3Builder::from_env(), |name| std::env::var(name).ok());
    let profile = variable("AWS_PROFILE").unwrap_or("default".into());
    let in_config = if profile == "default" { profile.clone() } else { format!("profile {profile}") };
    let files = [("AWS_SHARED_CREDENTIALS_FILE", "credentials", profile), ("AWS_CONFIG_FILE", "config", in_config)];
    for (named_by, name, section) in files {
        let path =
            variable(named_by).map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".aws").join(name)));
        let Some(path) = path.filter(|path| path.exists()) else { continue };
        // The parser's own message may quote a secret.
        let file = ini::Ini::load_from_file_noescape(&path).map_err(|_| {
            Error::config(format!("cannot read {}", path.display())).help("see to its rights and its syntax")
        })?;
        let has_login = builder.get_config_value(&Key::AccessKeyId).is_some();
        for (name, value) in file.section(Some(section)).into_iter().flatten() {
            builder = match name.parse() {
                Ok(key @ (Key::AccessKeyId | Key::SecretAccessKey | Key::Token)) if !has_login => {
                    builder.with_config(key, value)
                }
                Ok(key @ (Key::Region | Key::Endpoint)) if builder.get_config_value(&key).is_none() => {
                    builder.with_config(key, value)
                }
                _ => builder,
            };
        }
    }
    Ok(builder)
}

fn misconfigured(error: impl std::fmt::Display) -> Error {
    Error::config(error.to_string()).help("check the AWS_… variables")
}

impl Bucket {
    pub fn open(name: &str) -> Result<Self> {
        let mut builder = settings()?.with_bucket_name(name);
        let endpoint = builder.get_config_value(&Key::S3Endpoint).or(builder.get_config_value(&Key::Endpoint));
        if let Some(place) = endpoint.as_deref().and_then(|it| it.strip_prefix("http://")) {
            let is_local = Address::parse(place, &[], Path::new(""))?.hosts.iter().all(|(host, _)| is_loopback(host));
            let allowed = builder.get_config_value(&Key::Client(ClientConfigKey::AllowHttp));
            if !is_local && allowed.is_none_or(|allowed| allowed == "false") {
                let error = Error::config("the S3 endpoint would get rows in the clear");
                return Err(error.help("use https://, or set AWS_ALLOW_HTTP=true"));
            }
            if is_local {
                // Only naming a proxy, for no host, turns the environment's off.
                builder = builder.with_proxy_url(format!("http://{place}")).with_proxy_excludes("*,127.0.0.0/8,::1");
            }
            builder = builder.with_allow_http(true);
        }
        let retry = RetryConfig { max_retries: 5, retry_timeout: Duration::from_secs(60), ..RetryConfig::default() };
        let builder = builder.with_retry(retry).with_config(Key::Client(ClientConfigKey::Timeout), "5m");
        let runtime = Builder::new_current_thread().enable_all().build().map_err(misconfigured)?;
        Ok(Self { url: format!("s3://{name}").into(), client: builder.build().map_err(misconfigured)?, runtime })
    }

    fn key(&self, path: &Path) -> io::Result<path::Path> {
        path::Path::parse(path.strip_prefix(&self.url).unwrap_or(path).to_string_lossy()).map_err(io::Error::other)
    }

    fn wait<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
        Ok(self.runtime.block_on(request)?)
    }
}

impl Store for Bucket {
    fn write(&self, path: &Path, bytes: Bytes) -> io::Result<()> {
        self.wait(self.client.put(&self.key(path)?, bytes.into())).map(drop)
    }

    fn draft(&self, _folder: &Path) -> io::Result<NamedTempFile> {
        NamedTempFile::new()
    }

    fn place(&self, draft: TempPath, path: &Path) -> io::Result<()> {
        let mut draft = std::fs::File::open(&draft)?;
        let part = (draft.metadata()?.len() / MOST_PARTS).max(LEAST_PART);
        let upload = self.wait(self.client.put_multipart(&self.key(path)?))?;
        let (mut upload, mut buffer) = (WriteMultipart::new_with_chunk_size(upload, part as usize), vec![0; 1 << 20]);
        self.runtime.block_on(async {
            loop {
                match upload.wait_for_capacity(4).await.map_err(io::Error::from).and_then(|()| draft.read(&mut buffer))
                {
                    Ok(0) => return Ok(upload.finish().await.map(drop)?),
                    Ok(length) => upload.write(&buffer[..length]),
                    Err(error) => return upload.abort().await.map_err(io::Error::from).and(Err(error)),
                }
            }
        })
    }

    fn read(&self, path: &Path) -> io::Result<Bytes> {
        let key = self.key(path)?;
        self.wait(async { self.client.get(&key).await?.bytes().await })
    }

    fn has(&self, path: &Path) -> io::Result<bool> {
        match self.wait(self.client.head(&self.key(path)?)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            found => found.map(|_| true),
        }
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let paths = self.client.list(Some(&self.key(folder)?)).map_ok(|object| self.url.join(object.location.as_ref()));
        let paths: Vec<_> = self.wait(paths.try_collect())?;
        Ok(paths.into_iter().filter(|path| path.ancestors().nth(2) == Some(folder)).collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.wait(self.client.rename(&self.key(from)?, &self.key(to)?))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.wait(self.client.delete(&self.key(path)?))
    }

    fn probe(&self, folder: &Path) -> io::Result<()> {
        let path = folder.join(".probe");
        self.write(&path, Bytes::new()).and_then(|()| self.remove(&path))
    }

    fn remedy(&self) -> &'static str {
        "see that the object store is up, and that the AWS_… variables name it and may write in this bucket"
    }
}
