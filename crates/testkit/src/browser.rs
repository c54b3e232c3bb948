//! Headless Chromium, driven through WebDriver.

use base64::Engine as _;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{Daemon, eventually, http};

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

pub struct Browser {
    driver: Daemon,
    session: String,
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let driver = Daemon::default();
        let folder = driver.folder.display().to_string();
        driver.spawn("env", &format!("HOME={folder} TMPDIR={folder} chromedriver --port={}", driver.port), "TERM");
        let flags =
            "--headless --no-sandbox --disable-gpu --disable-dev-shm-usage --no-proxy-server --window-size=1360,1000";
        let loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
        let options = json!({ "args": flags.split(' ').chain([loopback_only]).collect::<Vec<_>>() });
        let wanted = json!({ "goog:chromeOptions": options, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let mut browser = Self { driver, session: String::new() };
        let session = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session = format!("/{}", session["sessionId"].as_str().unwrap());
        browser.go(url);
        browser
    }

    fn ask(&self, method: Method, path: &str, body: Value) -> Result<Value, String> {
        let request =
            http().request(method, format!("http://127.0.0.1:{}/session{}{path}", self.driver.port, self.session));
        let response = if body.is_null() { request } else { request.body(body.to_string()) }
            .send()
            .map_err(|it| it.to_string())?;
        let (is_done, text) = (response.status().is_success(), response.text().unwrap_or_default());
        if is_done {
            Ok(serde_json::from_str::<Value>(&text).unwrap()["value"].take())
        } else {
            Err(text.chars().take(300).collect())
        }
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        self.ask(Method::POST, path, body).unwrap()
    }

    pub fn go(&self, url: &str) {
        self.post("/url", json!({ "url": url }));
    }

    /// `script` is a function's body. A promise is waited for.
    #[track_caller]
    pub fn run(&self, script: &str) -> Value {
        self.post("/execute/sync", json!({ "script": script, "args": [] }))
    }

    /// Waits until the page shows these words. Each run of white space is one space.
    #[track_caller]
    pub fn shows(&self, words: &str) {
        eventually(Ok(()), || {
            let script = json!({ "script": r"return document.body.innerText.replace(/\s+/g, ' ')", "args": [] });
            let text = self.ask(Method::POST, "/execute/sync", script)?.as_str().unwrap_or_default().to_owned();
            if text.contains(words) { Ok(()) } else { Err(format!("no {words:?} in {text:?}")) }
        });
    }

    /// The first link or button whose text starts so, once it is there.
    #[track_caller]
    pub fn click(&self, label: &str) {
        let path = format!("//*[self::a or self::button][starts-with(normalize-space(), '{label}')]");
        eventually(Ok(Value::Null), || {
            let found = self.ask(Method::POST, "/element", json!({ "using": "xpath", "value": path }))?;
            let id = found.as_object().and_then(|it| it.values().next()?.as_str()).unwrap();
            self.ask(Method::POST, &format!("/element/{id}/click"), json!({}))
        });
    }

    pub fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|it| json!({ "type": it, "value": key })));
        self.post(
            "/actions",
            json!({ "actions": [{ "type": "key", "id": "keys", "actions": strokes.collect::<Vec<_>>() }] }),
        );
    }

    pub fn set_width(&self, width: u32) {
        let screen = json!({ "width": width, "height": 860, "deviceScaleFactor": 1, "mobile": false });
        self.post("/goog/cdp/execute", json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": screen }));
    }

    /// Scripts that failed, and whatever the page's policy blocked, since the last call.
    pub fn errors(&self) -> Vec<Value> {
        let log = self.post("/se/log", json!({ "type": "browser" }));
        log.as_array().unwrap().iter().filter(|entry| entry["source"] != "network").cloned().collect()
    }

    /// Into the folder `SCREENSHOTS`, where that is set.
    pub fn photograph(&self, name: &str) {
        let Some(folder) = std::env::var_os("SCREENSHOTS") else { return };
        let encoded = self.ask(Method::GET, "/screenshot", Value::Null).unwrap();
        let picture = base64::prelude::BASE64_STANDARD.decode(encoded.as_str().unwrap()).unwrap();
        std::fs::write(std::path::Path::new(&folder).join(format!("{name}.png")), picture).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.ask(Method::DELETE, "", Value::Null).ok();
    }
}
