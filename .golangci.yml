version: "2"

run:
  timeout: 15m
  build-tags: [bench, soak]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - asciicheck
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - forbidigo
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilerr
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - predeclared
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        # A list of what is allowed, so that a new way to do I/O is refused too. Each entry is a
        # prefix, unless it ends with $.
        pure:
          files:
            - "**/internal/announce/**"
            - "**/internal/bgp/routes/**"
            - "**/internal/cli/convert/**"
            - "**/internal/cli/explain/**"
            - "**/internal/cli/migration/*.go"
            - "**/internal/cli/moves/**"
            - "**/internal/cli/plan/**"
            - "**/internal/cli/snapshot/*.go"
            - "**/internal/cli/validate/**"
            - "**/internal/config/*.go"
            - "**/internal/config/document/**"
            - "**/internal/config/legacy/**"
            - "**/internal/config/manifest/**"
            - "**/internal/config/staticfile/**"
            - "**/internal/config/yamltree/**"
            - "**/internal/controller/desired/**"
            - "**/internal/config/installation/**"
            - "**/internal/dataplane/host/**"
            - "**/internal/dataplane/steering/**"
            - "**/internal/datagram/**"
            - "**/internal/dhcp/lease/**"
            - "**/internal/dhcp/wire/**"
            - "**/internal/ipam/**"
            - "**/internal/iprange/**"
            - "**/internal/kube/inventory/**"
            - "**/internal/kube/object/**"
            - "**/internal/kube/service/**"
            - "**/internal/layer2/failover/**"
            - "**/internal/layer2/message/**"
            - "**/internal/layer2/neighbor/**"
            - "**/internal/layer2/prefixes/heard/**"
            - "**/internal/listener/binding/**"
            - "**/internal/provider/balancer/**"
            - "**/internal/kube/machine/**"
            - "!$test"
          list-mode: strict
          allow:
            - berthlb.io/berth/api
            - berthlb.io/berth/internal/announce
            - berthlb.io/berth/internal/bgp/routes
            - berthlb.io/berth/internal/cli/convert
            - berthlb.io/berth/internal/cli/explain
            - berthlb.io/berth/internal/cli/migration$
            - berthlb.io/berth/internal/cli/moves
            - berthlb.io/berth/internal/cli/plan
            - berthlb.io/berth/internal/cli/snapshot$
            - berthlb.io/berth/internal/cli/validate
            - berthlb.io/berth/internal/config$
            - berthlb.io/berth/internal/config/document
            - berthlb.io/berth/internal/config/legacy
            - berthlb.io/berth/internal/config/manifest
            - berthlb.io/berth/internal/config/staticfile
            - berthlb.io/berth/internal/config/yamltree
            - berthlb.io/berth/internal/controller/desired
            - berthlb.io/berth/internal/config/installation
            - berthlb.io/berth/internal/dataplane/steering
            - berthlb.io/berth/internal/datagram
            - berthlb.io/berth/internal/dhcp/wire
            - berthlb.io/berth/internal/ipam
            - berthlb.io/berth/internal/iprange
            - berthlb.io/berth/internal/kube/inventory
            - berthlb.io/berth/internal/kube/object
            - berthlb.io/berth/internal/kube/service
            - berthlb.io/berth/internal/layer2/failover
            - berthlb.io/berth/internal/layer2/message
            - berthlb.io/berth/internal/layer2/neighbor
            - berthlb.io/berth/internal/listener/binding
            - berthlb.io/berth/internal/provider/balancer
            - berthlb.io/berth/internal/kube/machine
            - bytes
            - cmp
            - container
            - crypto/cipher
            - crypto/hkdf
            - crypto/rand # for nonces
            - crypto/sha256
            - encoding
            - errors
            - fmt
            - github.com/google/btree
            - github.com/insomniacslk/dhcp/dhcpv4$ # only the codecs of these four
            - github.com/mdlayher/arp$
            - github.com/mdlayher/ethernet$
            - github.com/mdlayher/ndp$
            - go.yaml.in/yaml
            - golang.org/x/crypto
            - golang.org/x/net/bpf
            - golang.org/x/text
            - hash
            - io$
            - iter
            - k8s.io/api/
            - k8s.io/apimachinery/pkg/api/
            - k8s.io/apimachinery/pkg/apis/
            - k8s.io/apimachinery/pkg/labels
            - k8s.io/apimachinery/pkg/runtime
            - k8s.io/apimachinery/pkg/types
            - k8s.io/apimachinery/pkg/util/intstr
            - k8s.io/apimachinery/pkg/util/validation
            - k8s.io/utils/net # only its parsers
            - k8s.io/utils/ptr
            - maps
            - math$
            - math/big
            - math/bits
            - net/netip
            - net/url
            - path$
            - reflect
            - regexp
            - sigs.k8s.io/json
            - sigs.k8s.io/yaml
            - slices
            - sort
            - strconv
            - strings
            - sync$
            - time
            - unicode
            - unique
        programs:
          files:
            - "**/internal/announce/**"
            - "**/internal/bgp/**"
            - "**/internal/config/**"
            - "**/internal/daemon/**"
            - "**/internal/dataplane/**"
            - "**/internal/dhcp/**"
            - "**/internal/ipam/**"
            - "**/internal/kube/**"
            - "**/internal/layer2/**"
            - "**/internal/probe/**"
            - "!$test"
          deny:
            - {pkg: berthlb.io/berth/internal/cli, desc: a subject does not import a program}
            - {pkg: berthlb.io/berth/internal/controller, desc: a subject does not import a program}
            - {pkg: berthlb.io/berth/internal/listener, desc: a subject does not import a program}
            - {pkg: berthlb.io/berth/internal/provider, desc: a subject does not import a program}
            - {pkg: berthlb.io/berth/internal/speaker, desc: a subject does not import a program}
        core:
          files: ["**/*.go", "!**/internal/provider/aws/**", "!$test"]
          deny:
            - {pkg: github.com/aws, desc: only the provider for AWS links its SDK}
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(time\.(Now|Since|Until|After|AfterFunc|Sleep|Tick|NewTimer|NewTicker)|v1\.Now|fmt\.Print.*)$
          msg: a pure package is told the time, and returns what it has to say
        - pattern: ^(arp\.(Dial|New)|ndp\.Listen)$
          msg: a pure package uses the codec, and opens no socket
    exhaustive:
      default-signifies-exhaustive: true
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: context-keys-type
        - name: dot-imports
        - name: error-return
        - name: error-strings
        - name: errorf
        - name: exported
          arguments: [disableStutteringCheck]
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unreachable-code
        - name: var-declaration
    errcheck:
      exclude-functions:
        - (github.com/go-kit/log.Logger).Log # nothing can be done about a log line that was not written
  exclusions:
    generated: strict
    presets: [std-error-handling] # Close, Flush, Remove and printing
    rules:
      # The same packages as in depguard's rule "pure".
      - linters: [forbidigo]
        path-except: ^internal/((announce|datagram|ipam|iprange|bgp/routes|cli/(convert|explain|moves|plan|validate)|config/(document|installation|legacy|manifest|staticfile|yamltree)|controller/desired|dataplane/(host|steering)|dhcp/(lease|wire)|kube/(inventory|machine|object|service)|layer2/(failover|message|neighbor|prefixes/heard)|listener/binding|provider/balancer)/|(config|cli/migration|cli/snapshot)/[^/]*$)
      - {linters: [forbidigo], path: _test\.go$}

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [berthlb.io/berth]
