- is: ok
  hooks:
    - name: a
      before: [kubelet.service]
      requires: [containerd.service]
      manifest: |
        Type=oneshot
        RemainAfterExit=on
        TimeoutStartSec=1min 30s
        Environment="A=b c" D=100%%
        EnvironmentFile=-/etc/default/%p
        WorkingDirectory=~
        X-Note=anything
        ExecStart=-echo 50% %n \; "a | b" ; /bin/sh -c 'date +%%F > /dev/null && \
          # a comment
          echo "it'"'"'s"'
        ExecStart=@/bin/sh name -c true
        [X-Tool]
        free text
- {is: ok, hooks: [{name: a, manifest: "RemainAfterExit=yes\nExecStop=/bin/true"}]}
- {is: ok, hooks: [{name: a, execContainer: {image: busybox, command: [sh, -c, "echo 'a' | cat; date +%%F"]}, before: [kubelet.service]}]}
- {is: ok, hooks: [{name: a, requires: [multi-user.target], manifest: ExecStart=/bin/true}]}
- {is: ok, hooks: [{name: a, requires: [nodeup.service], manifest: ExecStart=/bin/true}]}
- {is: ok, hooks: [{name: a, manifest: "ExecStart=/bin/true\n[Unit]\nAfter=cloud-final.service\n[Install]\nWantedBy=cloud-init.target"}]}
- {is: ok, hooks: [{name: a, before: [sysinit.target], manifest: "ExecStart=/bin/true\n[Unit]\nDefaultDependencies=no"}]}
- {is: ok, hooks: [{name: a, manifest: "ExecStart=/bin/true\n[Install]\nWantedBy=sysinit.target"}]}
- {is: ok, hooks: [{name: a, before: [network-pre.target], manifest: "ExecStart=/bin/true\n[Unit]\nWants=network-pre.target"}]}
- is: ok
  hooks: [{name: a.timer, useRawManifest: true, manifest: "[Timer]\nOnCalendar=daily\n[Install]\nWantedBy=timers.target"}]
  files: [{path: /etc/systemd/system/a.service, content: "[Unit]\nAfter=kubelet.service\n[Service]\nExecStart=/bin/true"}]
- {is: ok, hooks: [{name: 'mnt-a\x2db.mount', useRawManifest: true, manifest: "[Mount]\nWhat=tmpfs\nWhere=/mnt/a-b/\nType=tmpfs"}]}
- is: ok
  hooks:
    - {name: format, before: [data.mount], manifest: "Type=oneshot\nExecStart=/bin/true"}
    - {name: data.mount, useRawManifest: true, manifest: "[Mount]\nWhat=tmpfs\nType=tmpfs\nOptions=nofail"}
- is: ok
  hooks: [{name: a, manifest: Type=oneshot}]
  files: [{path: /etc/systemd/system/a.service.d/run.conf, content: "[Service]\nExecStart=/bin/true"}]
- {is: ok, files: [{path: /etc/systemd/system/kubelet.service.d/a.conf, content: "[Service]\nExecStart=\nExecStart=/bin/true"}]}

- {is: warning, says: no assignment, hooks: [{name: a, manifest: "ExecStart=/bin/echo\n  more"}]}
- {is: warning, says: outside a section, hooks: [{name: a, useRawManifest: true, manifest: "Type=exec\n[Service]\nExecStart=/bin/true"}]}
- {is: warning, says: "did you mean `Install`", hooks: [{name: a, manifest: "ExecStart=/bin/true\n[install]\nWantedBy=a.target"}]}
- {is: warning, says: "did you mean `RemainAfterExit`", hooks: [{name: a, manifest: "ExecStart=/bin/true\nRemainAfterExt=yes"}]}
- {is: warning, says: "belongs in [Unit]", hooks: [{name: a, manifest: "After=containerd.service\nExecStart=/bin/true"}]}
- {is: warning, says: "belongs in [Install]", hooks: [{name: a, manifest: "ExecStart=/bin/true\nWantedBy=multi-user.target"}]}
- {is: warning, says: "did you mean `oneshot`", hooks: [{name: a, manifest: "ExecStart=/bin/true\nType=one-shot"}]}
- {is: warning, says: on-failure, hooks: [{name: a, manifest: "ExecStart=/bin/true\nRestart=yes"}]}
- {is: warning, says: yes or no, hooks: [{name: a, manifest: "ExecStart=/bin/true\nRemainAfterExit=yes # stay"}]}
- {is: warning, says: write a time, hooks: [{name: a, manifest: "ExecStart=/bin/true\nRestartSec=5 mins"}]}
- {is: warning, says: whole names, hooks: [{name: a, manifest: "ExecStart=/bin/true\n[Unit]\nAfter=containerd"}]}
- {is: warning, says: NAME=value, hooks: [{name: a, manifest: "ExecStart=/bin/true\nEnvironment=A=b hunter2"}]}
- {is: warning, says: percent sign, hooks: [{name: a, manifest: "ExecStart=/bin/true\nEnvironment=A=hunter2%40b"}]}
- {is: warning, says: absolute path, hooks: [{name: a, manifest: "ExecStart=/bin/true\nEnvironmentFile=a.env"}]}
- {is: warning, says: not closed, hooks: [{name: a, manifest: "ExecStart=/bin/true\nExecStartPre=-/bin/echo 'hunter2"}]}
- {is: warning, says: on itself, hooks: [{name: a, requires: [a.service], manifest: ExecStart=/bin/true}]}
- {is: warning, says: "in its line 2, ", files: [{path: /etc/systemd/system/kubelet.service.d/a.conf, content: "[Service]\nhunter2="}]}
- {is: warning, says: no shell, really: ok, hooks: [{name: a, manifest: ExecStart=/bin/echo 1 > /tmp/a}]}
- {is: warning, says: date format, really: ok, hooks: [{name: a, manifest: "ExecStart=/bin/sh -c 'echo $(date +%Y%m%d)'"}]}
- {is: warning, says: as a drop-in, really: ok, files: [{path: /etc/systemd/system/kubelet.service.d/a, content: "[Service]\nNice=1"}]}
- is: warning
  says: turns off
  really: ok
  hooks: [{name: a, requires: [logrotate.timer], manifest: ExecStart=/bin/true}, {name: logrotate.timer, enabled: false}]
- is: warning
  says: other roles only
  really: error
  hooks: [{name: a, requires: [b.service], manifest: ExecStart=/bin/true}, {name: b, roles: [gpu], manifest: ExecStart=/bin/true}]
- is: warning
  says: a.service after cloud-final.service after multi-user.target after a.service
  really: error
  hooks: [{name: a, manifest: "ExecStart=/bin/true\n[Unit]\nAfter=cloud-final.service"}]

- {is: error, says: without ExecStart=, hooks: [{name: a, manifest: "Type=oneshot\nExecStop=/bin/true"}]}
- {is: error, says: without ExecStart=, really: ok, hooks: [{name: a, roles: [gpu], manifest: Type=oneshot}]}
- {is: error, says: without ExecStart=, files: [{path: /etc/systemd/system/a.service, content: "[Unit]\nDescription=a"}]}
- {is: error, says: add Type=oneshot, hooks: [{name: a, manifest: "ExecStart=/bin/true\nExecStart=/bin/true"}]}
- {is: error, says: add Type=oneshot, hooks: [{name: a, manifest: "ExecStart=/bin/true ; /bin/true"}]}
- {is: error, says: an empty ExecStart=, files: [{path: /etc/systemd/system/kubelet.service.d/a.conf, content: "[Service]\nExecStart=/bin/true"}]}
- {is: error, says: Restart=always with, hooks: [{name: a, manifest: "Type=oneshot\nRestart=always\nExecStart=/bin/true"}]}
- {is: error, says: BusName=, hooks: [{name: a, manifest: "Type=dbus\nExecStart=/bin/true"}]}
- {is: error, says: not closed, hooks: [{name: a, manifest: "ExecStart=/bin/echo it's"}]}
- {is: error, says: cannot run, hooks: [{name: a, manifest: ExecStart=./run}]}
- {is: error, says: cannot run, hooks: [{name: a, manifest: "ExecStart=${BIN}/run"}]}
- {is: error, says: "with `@`", hooks: [{name: a, manifest: ExecStart=@/bin/true}]}
- {is: error, says: no specifier, hooks: [{name: a, manifest: ExecStart=/bin/date +%F}]}
- {is: error, says: no specifier, hooks: [{name: a, execContainer: {image: busybox, command: [date, +%F]}}]}
- {is: error, says: relative WorkingDirectory=, hooks: [{name: a, manifest: "ExecStart=/bin/true\nWorkingDirectory=tmp"}]}
- {is: error, says: gives up, hooks: [{name: a, manifest: "ExecStart=/bin/true\n[ -f a ] && b=c"}]}
- {is: error, says: OnCalendar=, hooks: [{name: a.timer, useRawManifest: true, manifest: "[Timer]\nPersistent=true"}]}
- {is: error, says: ListenStream=, hooks: [{name: a.socket, useRawManifest: true, manifest: "[Socket]\nAccept=no"}]}
- {is: error, says: PathExists=, hooks: [{name: a.path, useRawManifest: true, manifest: "[Path]\nMakeDirectory=yes"}]}
- {is: error, says: What=, hooks: [{name: a.mount, useRawManifest: true, manifest: "[Mount]\nWhere=/a"}]}
- {is: error, says: 'mnt-a\x2db.mount', hooks: [{name: mnt-a-b.mount, useRawManifest: true, manifest: "[Mount]\nWhat=tmpfs\nWhere=/mnt/a-b"}]}
- {is: error, says: masks, hooks: [{name: a, requires: [b.service], manifest: ExecStart=/bin/true}, {name: b, masked: true}]}
- {is: error, says: place of kubelet.service, really: ok, hooks: [{name: a, manifest: "ExecStart=/bin/true\n[Install]\nAlias=kubelet.service"}]}
- is: error
  says: containerd.service after a.service after containerd.service
  hooks: [{name: a, before: [containerd.service], execContainer: {image: busybox}}]
- is: error
  says: containerd.service after a.service after kubelet.service after containerd.service
  hooks: [{name: a, requires: [kubelet.service], before: [containerd.service], manifest: ExecStart=/bin/true}]
- is: error
  says: b.service after a.service after b.service
  hooks: [{name: a, requires: [b.service], manifest: ExecStart=/bin/true}, {name: b, requires: [a.service], manifest: ExecStart=/bin/true}]
- is: error
  says: kubelet.service after a.service after multi-user.target after kubelet.service
  hooks: [{name: a, requires: [multi-user.target], before: [kubelet.service], manifest: ExecStart=/bin/true}]
- {is: error, says: DefaultDependencies=no, hooks: [{name: a, before: [sysinit.target], manifest: ExecStart=/bin/true}]}
- is: error
  says: sysinit.target after local-fs.target after data.mount
  hooks:
    - {name: format, before: [data.mount], manifest: "Type=oneshot\nExecStart=/bin/true"}
    - {name: data.mount, useRawManifest: true, manifest: "[Mount]\nWhat=tmpfs\nType=tmpfs"}
- is: error
  says: after sockets.target after a.socket
  hooks: [{name: a.socket, requires: [containerd.service], useRawManifest: true, manifest: "[Socket]\nListenStream=/run/a\nService=dbus.service"}]
- {is: error, says: after multi-user.target, files: [{path: /etc/systemd/system/containerd.service.d/a.conf, content: "[Unit]\nAfter=multi-user.target"}]}
# No cycle for systemd, which cannot know that nodeup waits for the kubelet.
- is: error
  says: nodeup.service after kubelet.service
  really: ok
  hooks: [{name: a, requires: [nodeup.service], before: [kubelet.service], manifest: ExecStart=/bin/true}]

# A oneshot that fails slowly never reaches systemd's default limit of starts.
- {is: warning, really: ok, says: StartLimitBurst=5, hooks: [{name: a, manifest: "Type=oneshot\nRestart=on-failure\nExecStart=/bin/true"}]}
- {is: ok, hooks: [{name: a, manifest: "Type=oneshot\nRestart=on-failure\nExecStart=/bin/true\n[Unit]\nStartLimitIntervalSec=1h\nStartLimitBurst=5"}]}
- {is: ok, hooks: [{name: a, manifest: "Restart=on-failure\nExecStart=/bin/true"}]}
