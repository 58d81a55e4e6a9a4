BEGIN TRANSACTION;
CREATE TABLE account_holders (
	account TEXT NOT NULL, 
	worker TEXT NOT NULL, 
	PRIMARY KEY (account)
);
CREATE TABLE account_problems (
	name TEXT NOT NULL, 
	problem TEXT, 
	PRIMARY KEY (name)
);
INSERT INTO "account_problems" VALUES('home',NULL);
INSERT INTO "account_problems" VALUES('work',NULL);
CREATE TABLE accounts (
	name TEXT NOT NULL, 
	first_seen DOUBLE NOT NULL, 
	heard_until DOUBLE NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "accounts" VALUES('home',1.79889232856768298144e+09,1.79889232856662392616e+09);
INSERT INTO "accounts" VALUES('work',1.79889232856813740734e+09,1.79889232888422226906e+09);
CREATE TABLE "addresses" (
	address TEXT NOT NULL, 
	account TEXT NOT NULL, 
	agent TEXT, 
	choices JSON, 
	former_chat TEXT, 
	last_turn_at DOUBLE, 
	unread_before TEXT, asked_until DOUBLE, 
	PRIMARY KEY (address)
)
 WITHOUT ROWID

;
INSERT INTO "addresses" VALUES('discord:work:C1:m1','work','coder','{"mid_run": "collect"}',NULL,1.79889232857730436325e+09,NULL,NULL);
INSERT INTO "addresses" VALUES('discord:work:C1:m8','work','coder',NULL,NULL,1.79889232884162926671e+09,NULL,NULL);
INSERT INTO "addresses" VALUES('discord:work:C1:m9','work','coder',NULL,NULL,1.79889232886480760573e+09,NULL,NULL);
INSERT INTO "addresses" VALUES('discord:work:C2:m11','work','coder',NULL,NULL,1.79889232888017678258e+09,NULL,NULL);
INSERT INTO "addresses" VALUES('discord:work:dm-ann','work',NULL,NULL,NULL,1.79889232869998073579e+09,NULL,NULL);
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0002');
CREATE TABLE background (
	turn_id BIGINT NOT NULL, 
	worker TEXT NOT NULL, 
	commands JSON NOT NULL, 
	since DOUBLE NOT NULL, 
	PRIMARY KEY (turn_id)
);
CREATE TABLE chapters (
	scope TEXT NOT NULL, 
	current INTEGER NOT NULL, 
	latest INTEGER NOT NULL, 
	last_active DOUBLE NOT NULL, 
	PRIMARY KEY (scope)
)
 WITHOUT ROWID

;
INSERT INTO "chapters" VALUES('session:discord:work:direct:ann',2,2,1.79889232874893474582e+09);
CREATE TABLE erased_files (
	lane TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	name TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	session TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	PRIMARY KEY (lane, kind, name)
);
CREATE TABLE files (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	created_at DOUBLE NOT NULL, 
	content BLOB NOT NULL
);
CREATE TABLE followers (
	address TEXT NOT NULL, 
	sender TEXT NOT NULL, 
	PRIMARY KEY (address, sender)
)
 WITHOUT ROWID

;
INSERT INTO "followers" VALUES('discord:work:C1:m1','ann');
INSERT INTO "followers" VALUES('discord:work:C1:m8','ann');
INSERT INTO "followers" VALUES('discord:work:C1:m9','ann');
INSERT INTO "followers" VALUES('discord:work:C2:m11','ann');
CREATE TABLE grants (
	place TEXT NOT NULL, 
	chapter INTEGER NOT NULL, 
	agent TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	granted_at DOUBLE NOT NULL, 
	asked_in JSON, 
	PRIMARY KEY (place, chapter, agent, owner, kind, subject)
);
CREATE TABLE history (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	at DOUBLE NOT NULL, 
	audience TEXT NOT NULL, 
	place TEXT NOT NULL, 
	chapter INTEGER NOT NULL, 
	address TEXT NOT NULL, 
	speaker TEXT NOT NULL, 
	trusted BOOLEAN NOT NULL, 
	visiting BOOLEAN NOT NULL, 
	agent TEXT, 
	turn_id BIGINT, 
	outcome TEXT, 
	returned_to TEXT, 
	text TEXT NOT NULL, 
	answer TEXT NOT NULL
, narration TEXT, message_id TEXT, attachments JSON, ended_at DOUBLE, withheld BOOLEAN);
INSERT INTO "history" VALUES(1,1.79889232857730436325e+09,'discord:work:chat:C1','discord:work:chat:C1:thread:m1',1,'discord:work:C1:m1','ann',1,0,'coder',1,'answered',NULL,'do: usage 100 20 0.5 ; say We indent with tabs.','We indent with tabs.',NULL,'m1',NULL,NULL,NULL);
INSERT INTO "history" VALUES(2,1.7988923286921141148e+09,'discord:work:chat:C1','discord:work:chat:C1:thread:m1',1,'discord:work:C1:m1','bob',1,0,NULL,NULL,NULL,NULL,'a remark','',NULL,'m2',NULL,NULL,NULL);
INSERT INTO "history" VALUES(3,1.79889232869998073579e+09,'discord:work:direct:ann','discord:work:direct:ann',1,'discord:work:dm-ann','ann',1,0,'coder',2,'answered',NULL,'배포는 금요일에 합니다','echo: 배포는 금요일에 합니다',NULL,'m4',NULL,NULL,NULL);
INSERT INTO "history" VALUES(4,1.79889232876358294488e+09,'discord:work:direct:ann:new:2','discord:work:direct:ann',2,'discord:work:dm-ann','ann',1,0,'coder',3,'answered',NULL,'a second session','echo: a second session',NULL,'m6',NULL,NULL,NULL);
INSERT INTO "history" VALUES(5,1.79889232884162926671e+09,'discord:work:chat:C1','discord:work:chat:C1:thread:m8',1,'discord:work:C1:m8','ann',1,0,'coder',4,'failed',NULL,'do: error broken','',NULL,'m8',NULL,NULL,NULL);
INSERT INTO "history" VALUES(6,1.79889232888017678258e+09,'discord:work:chat:C2','discord:work:chat:C2:thread:m11',1,'discord:work:C2:m11','ann',1,0,'coder',7,'answered',NULL,'not yet sent','echo: not yet sent',NULL,'m11',NULL,NULL,NULL);
CREATE TABLE "lane_nodes" (
	place TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	node TEXT NOT NULL, 
	PRIMARY KEY (place, agent)
);
CREATE TABLE lanes (
	"key" TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	session TEXT NOT NULL, 
	chapter INTEGER NOT NULL, 
	node TEXT NOT NULL, 
	saved TEXT, 
	seen BIGINT, 
	last_active DOUBLE NOT NULL, noted BIGINT, 
	PRIMARY KEY ("key")
)
 WITHOUT ROWID

;
INSERT INTO "lanes" VALUES('lane:coder:discord:work:chat:C1:thread:m1','coder','agent:coder:discord:work:chat:C1',1,'','{"id":"4c93e00a3abf4041b2fda59a97813496","cwd":"/srv/laneway/state/sessions/coder-work-c1-b8e7cef9d5c813ad38a7-5b32425d1fab/work","model":null,"mode":null,"billed":0.5,"banked":0.0,"store":null}',0,1.79889232868313145635e+09,NULL);
INSERT INTO "lanes" VALUES('lane:coder:discord:work:chat:C1:thread:m8','coder','agent:coder:discord:work:chat:C1',1,'','{"id":"a3f16b91cc5f4ae1af74cef456ff7515","cwd":"/srv/laneway/state/sessions/coder-work-c1-b8e7cef9d5c813ad38a7-5b32425d1fab/work","model":null,"mode":null,"billed":0.0,"banked":0.0,"store":null}',NULL,1.79889232885316181177e+09,NULL);
INSERT INTO "lanes" VALUES('lane:coder:discord:work:chat:C1:thread:m9','coder','agent:coder:discord:work:chat:C1',1,'','{"id":"73a046c1ccc54b38ba85be25e27a2681","cwd":"/srv/laneway/state/sessions/coder-work-c1-b8e7cef9d5c813ad38a7-5b32425d1fab/work","model":null,"mode":null,"billed":0.0,"banked":0.0,"store":null}',NULL,1.79889232887347650527e+09,NULL);
INSERT INTO "lanes" VALUES('lane:coder:discord:work:chat:C2:thread:m11','coder','agent:coder:discord:work:chat:C2',1,'','{"id":"53b2e71a9cfc475b9bb7f2142247bf28","cwd":"/srv/laneway/state/sessions/coder-work-c2-2226c57341f2047683ae-f4f70d58a20b/work","model":null,"mode":null,"billed":0.0,"banked":0.0,"store":null}',5,1.79889232891800427433e+09,NULL);
INSERT INTO "lanes" VALUES('lane:coder:discord:work:direct:ann','coder','agent:coder:discord:work:direct:ann:new:2',2,'','{"id":"39db7cbf938f42e68fa96fb7738af260","cwd":"/srv/laneway/state/sessions/coder-direct-ann-65a7ea1c6ca791e3dc60-c0b81c99b7dc/work","model":null,"mode":null,"billed":0.0,"banked":0.0,"store":null}',3,1798892328.80336,NULL);
CREATE TABLE logins (
	digest TEXT NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	PRIMARY KEY (digest)
);
CREATE TABLE messages (
	account TEXT NOT NULL, 
	chat TEXT NOT NULL, 
	id TEXT NOT NULL, 
	address TEXT NOT NULL, 
	sender TEXT NOT NULL, 
	verdict TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	sent_at DOUBLE NOT NULL, 
	received_at DOUBLE NOT NULL, wording BIGINT, edited_at DOUBLE, 
	PRIMARY KEY (account, chat, id)
)
 WITHOUT ROWID

;
INSERT INTO "messages" VALUES('work','C1','m1','discord:work:C1:m1','ann','turn','the sender is allowed by account work',1.79889232857714581482e+09,1.79889232857730436325e+09,NULL,NULL);
INSERT INTO "messages" VALUES('work','C1','m10','discord:work:C1:m9','ann','turn','the sender is allowed by account work',1.79889232887811541554e+09,1.79889232887850117684e+09,NULL,NULL);
INSERT INTO "messages" VALUES('work','C1','m2','discord:work:C1:m1','bob','not_addressed','the sender is allowed by account work',1.7988923286921141148e+09,1.79889232869221210478e+09,NULL,NULL);
INSERT INTO "messages" VALUES('work','C1','m3','discord:work:C1:m1','ann','command','the sender is allowed by account work',1.79889232869339275354e+09,1.79889232869345784193e+09,NULL,NULL);
INSERT INTO "messages" VALUES('work','C1','m8','discord:work:C1:m8','ann','turn','the sender is allowed by account work',1.79889232884084630014e+09,1.79889232884162926671e+09,NULL,NULL);
INSERT INTO "messages" VALUES('work','C1','m9','discord:work:C1:m9','ann','turn','the sender is allowed by account work',1.79889232886429047586e+09,1.79889232886480760573e+09,NULL,NULL);
INSERT INTO "messages" VALUES('work','C2','m11','discord:work:C2:m11','ann','turn','the sender is allowed by account work',1.79889232888004326816e+09,1.79889232888017678258e+09,NULL,NULL);
INSERT INTO "messages" VALUES('work','dm-ann','m4','discord:work:dm-ann','ann','turn','the sender is allowed by account work',1.79889232869989562036e+09,1.79889232869998073579e+09,NULL,NULL);
INSERT INTO "messages" VALUES('work','dm-ann','m5','discord:work:dm-ann','ann','command','the sender is allowed by account work',1.79889232874877285956e+09,1.79889232874893474582e+09,NULL,NULL);
INSERT INTO "messages" VALUES('work','dm-ann','m6','discord:work:dm-ann','ann','turn','the sender is allowed by account work',1.7988923287629921436e+09,1.79889232876358294488e+09,NULL,NULL);
INSERT INTO "messages" VALUES('work','dm-eve','m7','discord:work:dm-eve','eve','denied','the sender is not allowed by account work',1.79889232881478285793e+09,1.79889232881629180906e+09,NULL,NULL);
CREATE TABLE names (
	"key" TEXT NOT NULL, 
	name TEXT NOT NULL, 
	seen_at DOUBLE NOT NULL, 
	PRIMARY KEY ("key")
)
 WITHOUT ROWID

;
CREATE TABLE nodes (
	worker TEXT NOT NULL, 
	name TEXT NOT NULL, 
	agents JSON NOT NULL, 
	slots INTEGER NOT NULL, 
	settings TEXT NOT NULL, 
	draining BOOLEAN NOT NULL, 
	has_left BOOLEAN NOT NULL, 
	joined_at DOUBLE NOT NULL, 
	configured_at DOUBLE NOT NULL, 
	renewed_at DOUBLE NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	PRIMARY KEY (worker)
);
CREATE TABLE notes (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	number INTEGER NOT NULL, 
	at DOUBLE NOT NULL, 
	trusted BOOLEAN NOT NULL, 
	message_id TEXT, 
	audience TEXT NOT NULL, 
	author TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	session TEXT NOT NULL, 
	chat TEXT NOT NULL, 
	text TEXT NOT NULL
);
CREATE TABLE opened_hosts (
	agent TEXT NOT NULL, 
	place TEXT NOT NULL, 
	host TEXT NOT NULL, 
	opened_at DOUBLE NOT NULL, 
	asked_in JSON, 
	PRIMARY KEY (agent, place, host)
)
 WITHOUT ROWID

;
CREATE TABLE outbox (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	worker TEXT NOT NULL, 
	address TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	turn_id BIGINT, 
	reply_to TEXT, 
	replaces TEXT, 
	file_id BIGINT, 
	parts_sent INTEGER NOT NULL, 
	created_at DOUBLE NOT NULL, 
	refusal TEXT, 
	role TEXT, 
	posted_as TEXT, 
	closing TEXT, 
	text TEXT NOT NULL
, held_because TEXT, command JSON);
INSERT INTO "outbox" VALUES(8,'gateway','discord:work:C2:m11','b5c61f0e246320c1','answer',7,'m11',NULL,NULL,0,1.79889232891800427433e+09,NULL,NULL,NULL,NULL,'echo: not yet sent',NULL,NULL);
CREATE TABLE pairings (
	account TEXT NOT NULL, 
	sender TEXT NOT NULL, 
	name TEXT NOT NULL, 
	code TEXT NOT NULL, 
	requested_at DOUBLE NOT NULL, 
	accepted_at DOUBLE, 
	PRIMARY KEY (account, sender)
);
INSERT INTO "pairings" VALUES('work','eve','','PSF42TV7',1.79889232881629180906e+09,1.79889232883577418324e+09);
CREATE TABLE pushed_branches (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	agent TEXT NOT NULL, 
	place TEXT NOT NULL, 
	name TEXT NOT NULL, 
	local TEXT NOT NULL, 
	project TEXT NOT NULL, 
	source TEXT NOT NULL, 
	remote TEXT NOT NULL, 
	head TEXT NOT NULL, 
	topic JSON NOT NULL, 
	maker JSON NOT NULL, 
	told JSON NOT NULL, 
	handled JSON NOT NULL, 
	pushed_at DOUBLE NOT NULL, 
	number INTEGER, 
	state TEXT NOT NULL, 
	rounds INTEGER NOT NULL, 
	last_turn BIGINT, 
	failures INTEGER NOT NULL, 
	next_at DOUBLE
);
CREATE TABLE questions (
	token TEXT NOT NULL, 
	turn_id BIGINT NOT NULL, 
	question JSON NOT NULL, 
	asked_at DOUBLE NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	answer JSON, 
	handed_to JSON, 
	told BOOLEAN, 
	PRIMARY KEY (token)
);
CREATE TABLE receipts (
	worker TEXT NOT NULL, 
	last_write BIGINT NOT NULL, 
	PRIMARY KEY (worker), 
	FOREIGN KEY(worker) REFERENCES nodes (worker) ON DELETE CASCADE
);
CREATE TABLE reuses (
	account TEXT NOT NULL, 
	chat TEXT NOT NULL, 
	source TEXT NOT NULL, 
	used_by TEXT NOT NULL, 
	how TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	PRIMARY KEY (account, chat, source, used_by, how)
)
 WITHOUT ROWID

;
CREATE TABLE schedules (
	name TEXT NOT NULL, 
	source TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	prompt TEXT NOT NULL, 
	address TEXT NOT NULL, 
	timetable JSON NOT NULL, 
	sender TEXT NOT NULL, 
	audience TEXT NOT NULL, 
	next_at DOUBLE, 
	last_turn BIGINT, 
	failures INTEGER NOT NULL, paused BOOLEAN, ran_at DOUBLE, last_run JSON, 
	PRIMARY KEY (name)
);
INSERT INTO "schedules" VALUES('standup','config','','Summarise.','discord:work:C1','{"cron": "0 9 * * 1-5", "every": null, "at": null, "timezone": "Asia/Seoul"}','','',1799020800.0,NULL,0,NULL,NULL,NULL);
CREATE TABLE search_blocks (
	first INTEGER NOT NULL, 
	last BIGINT NOT NULL, 
	unseen TEXT NOT NULL, 
	PRIMARY KEY (first)
);
CREATE TABLE search_terms (
	block BIGINT NOT NULL, 
	shard INTEGER NOT NULL, 
	lines TEXT NOT NULL, 
	PRIMARY KEY (block, shard)
);
CREATE TABLE seats (
	session TEXT NOT NULL, 
	lane TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	scope TEXT NOT NULL, 
	turns BIGINT NOT NULL, 
	last_active DOUBLE NOT NULL, 
	PRIMARY KEY (session, lane)
)
 WITHOUT ROWID

;
INSERT INTO "seats" VALUES('agent:coder:discord:work:chat:C1','lane:coder:discord:work:chat:C1:thread:m1','coder','shared',1,1.79889232857730436325e+09);
INSERT INTO "seats" VALUES('agent:coder:discord:work:chat:C1','lane:coder:discord:work:chat:C1:thread:m8','coder','shared',1,1.79889232884162926671e+09);
INSERT INTO "seats" VALUES('agent:coder:discord:work:chat:C1','lane:coder:discord:work:chat:C1:thread:m9','coder','shared',2,1.79889232887850117684e+09);
INSERT INTO "seats" VALUES('agent:coder:discord:work:chat:C2','lane:coder:discord:work:chat:C2:thread:m11','coder','shared',1,1.79889232888017678258e+09);
INSERT INTO "seats" VALUES('agent:coder:discord:work:direct:ann','lane:coder:discord:work:direct:ann','coder','per-account-channel-peer',1,1.79889232869998073579e+09);
INSERT INTO "seats" VALUES('agent:coder:discord:work:direct:ann:new:2','lane:coder:discord:work:direct:ann','coder','per-account-channel-peer',1,1.79889232876358294488e+09);
CREATE TABLE sessions (
	"key" TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	scope TEXT NOT NULL, 
	lanes BIGINT NOT NULL, 
	turns BIGINT NOT NULL, 
	last_active DOUBLE NOT NULL, 
	PRIMARY KEY ("key")
)
 WITHOUT ROWID

;
INSERT INTO "sessions" VALUES('agent:coder:discord:work:chat:C1','coder','shared',3,4,1.79889232887850117684e+09);
INSERT INTO "sessions" VALUES('agent:coder:discord:work:chat:C2','coder','shared',1,1,1.79889232888017678258e+09);
INSERT INTO "sessions" VALUES('agent:coder:discord:work:direct:ann','coder','per-account-channel-peer',1,1,1.79889232869998073579e+09);
INSERT INTO "sessions" VALUES('agent:coder:discord:work:direct:ann:new:2','coder','per-account-channel-peer',1,1,1.79889232876358294488e+09);
CREATE TABLE shown (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	at DOUBLE NOT NULL, 
	turn_id BIGINT, 
	quotes BOOLEAN, 
	message_id TEXT, 
	speaker TEXT, 
	address TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	text TEXT NOT NULL
);
INSERT INTO "shown" VALUES(1,1.79889232885316181177e+09,4,NULL,NULL,NULL,'discord:work:C1:m8','failure','Agent coder failed: broken');
CREATE TABLE slots (
	turn_id BIGINT NOT NULL, 
	worker TEXT NOT NULL, 
	rank DOUBLE NOT NULL, 
	held BOOLEAN NOT NULL, 
	PRIMARY KEY (turn_id)
);
CREATE TABLE turns (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	state TEXT NOT NULL, 
	worker TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	audience TEXT NOT NULL, 
	scope TEXT NOT NULL, 
	place TEXT NOT NULL, 
	chapter INTEGER NOT NULL, 
	address TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	sender TEXT NOT NULL, 
	speaker TEXT NOT NULL, 
	message_id TEXT, 
	text TEXT NOT NULL, 
	attachments JSON NOT NULL, 
	quote TEXT NOT NULL, 
	origin TEXT NOT NULL, 
	options JSON NOT NULL, 
	chain BIGINT, 
	parent BIGINT, 
	hops INTEGER NOT NULL, 
	resumes INTEGER NOT NULL, 
	awaited_by TEXT, 
	note TEXT, 
	stop_note TEXT, 
	trace JSON, 
	retried_as BIGINT, 
	created_at DOUBLE NOT NULL, 
	started_at DOUBLE, 
	ended_at DOUBLE, 
	delivered_at DOUBLE, 
	input_tokens BIGINT, 
	output_tokens BIGINT, 
	cost DOUBLE
, stop_id TEXT, cause TEXT, steering_into BIGINT, joined BIGINT, cached_tokens BIGINT, erased BOOLEAN, outdated BOOLEAN);
INSERT INTO "turns" VALUES(1,'answered','gateway','coder','discord:work:chat:C1','shared','discord:work:chat:C1:thread:m1',1,'discord:work:C1:m1','discord:ann','ann','ann','m1','','[]','','message','{"progress": "quiet"}',NULL,NULL,0,0,NULL,NULL,NULL,'{"agent": "the default: the first agent in the config", "session": "threads = \"shared\", from [sessions]", "lane": "a top-level message runs in the thread that its answer opens", "briefed": {"context": "new", "here": [], "elsewhere": [], "chars": 65}}',NULL,1.79889232857730436325e+09,1.79889232858362746242e+09,1.79889232868313145635e+09,1.7988923286899428368e+09,100,20,0.5,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "turns" VALUES(2,'answered','gateway','coder','discord:work:direct:ann','per-account-channel-peer','discord:work:direct:ann',1,'discord:work:dm-ann','discord:ann','ann','ann','m4','','[]','','message','{"progress": "quiet"}',NULL,NULL,0,0,NULL,NULL,NULL,'{"agent": "the default: the first agent in the config", "session": "dm_scope = \"per-account-channel-peer\", from [sessions]", "lane": "a direct message runs in its session''s one lane", "briefed": {"context": "new", "here": [], "elsewhere": [], "chars": 30}}',NULL,1.79889232869998073579e+09,1.79889232870087456702e+09,1.79889232873405218119e+09,1.79889232874032711979e+09,0,0,0.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "turns" VALUES(3,'answered','gateway','coder','discord:work:direct:ann:new:2','per-account-channel-peer','discord:work:direct:ann',2,'discord:work:dm-ann','discord:ann','ann','ann','m6','','[]','','message','{"progress": "quiet"}',NULL,NULL,0,0,NULL,NULL,NULL,'{"agent": "the default: the first agent in the config", "session": "dm_scope = \"per-account-channel-peer\", from [sessions]", "lane": "a direct message runs in its session''s one lane", "briefed": {"context": "new", "here": [], "elsewhere": [], "chars": 34}}',NULL,1.79889232876358294488e+09,1.79889232877238416669e+09,1798892328.80336,1.79889232881018900876e+09,0,0,0.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "turns" VALUES(4,'failed','gateway','coder','discord:work:chat:C1','shared','discord:work:chat:C1:thread:m8',1,'discord:work:C1:m8','discord:ann','ann','ann','m8','do: error broken','[]','','message','{"progress": "quiet"}',NULL,NULL,0,0,NULL,'Agent coder failed: broken',NULL,'{"agent": "the default: the first agent in the config", "session": "threads = \"shared\", from [sessions]", "lane": "a top-level message runs in the thread that its answer opens", "briefed": {"context": "new", "here": [], "elsewhere": [1], "chars": 241}}',NULL,1.79889232884162926671e+09,1.79889232884673213957e+09,1.79889232885316181177e+09,1.79889232886349344255e+09,0,0,0.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "turns" VALUES(5,'running','gateway','coder','discord:work:chat:C1','shared','discord:work:chat:C1:thread:m9',1,'discord:work:C1:m9','discord:ann','ann','ann','m9','do: sleep 600','[]','','message','{"progress": "quiet"}',NULL,NULL,0,0,NULL,NULL,NULL,'{"agent": "the default: the first agent in the config", "session": "threads = \"shared\", from [sessions]", "lane": "a top-level message runs in the thread that its answer opens"}',NULL,1.79889232886480760573e+09,1.79889232886769223217e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "turns" VALUES(6,'queued','gateway','coder','discord:work:chat:C1','shared','discord:work:chat:C1:thread:m9',1,'discord:work:C1:m9','discord:ann','ann','ann','m10','still queued','[]','','message','{"progress": "quiet"}',NULL,NULL,0,0,NULL,NULL,NULL,'{"agent": "the default: the first agent in the config", "session": "threads = \"shared\", from [sessions]", "lane": "each thread has its own lane"}',NULL,1.79889232887850117684e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "turns" VALUES(7,'answered','gateway','coder','discord:work:chat:C2','shared','discord:work:chat:C2:thread:m11',1,'discord:work:C2:m11','discord:ann','ann','ann','m11','','[]','','message','{"progress": "quiet"}',NULL,NULL,0,0,NULL,NULL,NULL,'{"agent": "the default: the first agent in the config", "session": "threads = \"shared\", from [sessions]", "lane": "a top-level message runs in the thread that its answer opens", "briefed": {"context": "new", "here": [], "elsewhere": [], "chars": 30}}',NULL,1.79889232888017678258e+09,1.79889232888433504104e+09,1.79889232891800427433e+09,NULL,0,0,0.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE usage (
	day TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	tokens BIGINT NOT NULL, 
	cost DOUBLE NOT NULL, cached BIGINT DEFAULT '0' NOT NULL, unpriced BIGINT DEFAULT '0' NOT NULL, 
	PRIMARY KEY (day, agent, owner)
)
 WITHOUT ROWID

;
INSERT INTO "usage" VALUES('2027-01-02','coder','discord:ann',120,0.5,0,0);
CREATE TABLE used_tickets (
	claim TEXT NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	PRIMARY KEY (claim)
);
CREATE INDEX history_by_audience ON history (audience, id);
CREATE INDEX history_by_place ON history (place, chapter, id);
CREATE INDEX terminal_history ON history (address, id) WHERE substr(address, 1, 6) = 'local:';
CREATE INDEX messages_by_age ON messages (received_at);
CREATE INDEX open_posts ON outbox (turn_id) WHERE role = 'open';
CREATE INDEX pending_posts ON outbox (worker) WHERE refusal IS NULL;
CREATE INDEX schedules_by_time ON schedules (next_at);
CREATE INDEX sessions_by_activity ON sessions (last_active, "key");
CREATE UNIQUE INDEX one_running_turn_per_lane ON turns (agent, place) WHERE state = 'running' OR state = 'waiting';
CREATE INDEX open_turns ON turns (worker, id) WHERE state = 'queued' OR state = 'running' OR state = 'waiting';
CREATE INDEX open_turns_by_lane ON turns (place, agent) WHERE ended_at IS NULL;
CREATE INDEX open_turns_by_owner ON turns (owner, origin) WHERE ended_at IS NULL;
CREATE INDEX turns_by_address ON turns (address, id);
CREATE INDEX turns_by_chain ON turns (chain) WHERE chain IS NOT NULL;
CREATE INDEX terminal_threads ON addresses (last_turn_at) WHERE account = 'terminal';
CREATE INDEX questions_by_turn ON questions (turn_id);
CREATE INDEX notes_by_audience ON notes (audience, id);
CREATE INDEX history_by_message ON history (message_id);
CREATE INDEX reuses_by_user ON reuses (used_by);
CREATE INDEX pushed_branches_by_place ON pushed_branches (place);
CREATE INDEX pushed_branches_by_time ON pushed_branches (next_at);
CREATE INDEX shown_by_address ON shown (address, at);
CREATE INDEX shown_by_turn ON shown (turn_id);
CREATE INDEX shown_quoting ON shown (id) WHERE quotes IS NOT NULL;
CREATE INDEX ignored_messages ON messages (received_at) WHERE verdict = 'denied' OR verdict = 'not_addressed' OR verdict = 'too_large' OR verdict = 'too_many' OR verdict = 'unreadable' OR verdict = 'failed';
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('turns',7);
INSERT INTO "sqlite_sequence" VALUES('history',6);
INSERT INTO "sqlite_sequence" VALUES('outbox',8);
INSERT INTO "sqlite_sequence" VALUES('shown',1);
COMMIT;
