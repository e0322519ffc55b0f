projects:
- apiVersion: kernelindex.dev/v1alpha1
  kind: SoftwareProject
  metadata:
    name: unpublished-kernels
    title: Unpublished kernels
  spec:
    name: Unpublished kernels
operations:
- apiVersion: kernelindex.dev/v1alpha1
  kind: OperationSpec
  metadata:
    name: scale-6281c711457e
    title: scale
  spec:
    family: scale
    axes:
      x_0:
        role: variable
        type: integer
      out_elements:
        role: derived
        type: integer
    inputs:
    - name: "x"
      tensor:
        shape:
        - x_0
        dtype: fp32
        layout: contiguous
    - name: factor
      scalar:
        dtype: int64
    outputs:
    - name: out
      tensor:
        shape:
        - out_elements
        dtype: fp32
        layout: contiguous
    semantics:
      expression: "out = scale(x, factor)"
      mutation: none
      determinism: unspecified
workloads:
- apiVersion: kernelindex.dev/v1alpha1
  kind: WorkloadCase
  metadata:
    name: scale-small-cdc604b9f284
    title: scale small
  spec:
    operationSpecDigest: sha256:6281c711457e9568273815a3b357bec5975b8078350e1e75226a8fdd6e2a84b6
    axes:
      x_0: 2048
    tensors:
      "x":
        shape:
        - 2048
        dtype: fp32
        data:
          generator: normal
          seed: 762385986
          parameters:
            offset: 0.0
            scale: 1.0
            generator_version: 1
    scalars:
      factor:
        dtype: int64
        value: 3
    correctness:
      comparator: oracle_allowance
      requiredMatchedRatio: 1
      nanPolicy: exact_match
      infinityPolicy: exact_match
implementations:
- projectSlug: unpublished-kernels
  manifest:
    apiVersion: kernelindex.dev/v1alpha1
    kind: ImplementationRevision
    metadata:
      name: scale-reference-c51f58836fec
      title: scale reference
    spec:
      projectRevision:
        treeDigest: sha256:8569a97a47fbd3521217cb15d66bb0cdc60802e13cf49500677c3ca8bd356118
      operation:
        specDigest: sha256:6281c711457e9568273815a3b357bec5975b8078350e1e75226a8fdd6e2a84b6
      callable:
        language: torch
        path: scale.py
        symbol: reference
        interface: pytorch
      support:
        hardwareArchitectures:
        - q1
        dtypes:
        - fp32
      licensing: {}
      source:
        contentDigest: sha256:f19bcbe45a9894b8d83738e4b0c1d76960f2f802c893b74d60885228ff496a83
        fileName: scale.py
        sizeBytes: 421
- projectSlug: unpublished-kernels
  manifest:
    apiVersion: kernelindex.dev/v1alpha1
    kind: ImplementationRevision
    metadata:
      name: scale-in-blocks-4fc3f9732aca
      title: scale in_blocks
      labels:
        tunables: "{\"block\":4096}"
    spec:
      projectRevision:
        treeDigest: sha256:9615294dc1886cf20d642f2988e6777a646879825868afc3ee4e61fe7e2808a8
      operation:
        specDigest: sha256:6281c711457e9568273815a3b357bec5975b8078350e1e75226a8fdd6e2a84b6
      callable:
        language: torch
        path: scale.py
        symbol: in_blocks
        interface: pytorch
      support:
        hardwareArchitectures:
        - q1
        dtypes:
        - fp32
      licensing: {}
      source:
        contentDigest: sha256:f19bcbe45a9894b8d83738e4b0c1d76960f2f802c893b74d60885228ff496a83
        fileName: scale.py
        sizeBytes: 421
- projectSlug: unpublished-kernels
  manifest:
    apiVersion: kernelindex.dev/v1alpha1
    kind: ImplementationRevision
    metadata:
      name: scale-wrong-a7fd6001e7e8
      title: scale wrong
    spec:
      projectRevision:
        treeDigest: sha256:8569a97a47fbd3521217cb15d66bb0cdc60802e13cf49500677c3ca8bd356118
      operation:
        specDigest: sha256:6281c711457e9568273815a3b357bec5975b8078350e1e75226a8fdd6e2a84b6
      callable:
        language: torch
        path: scale.py
        symbol: wrong
        interface: pytorch
      support:
        hardwareArchitectures:
        - q1
        dtypes:
        - fp32
      licensing: {}
      source:
        contentDigest: sha256:f19bcbe45a9894b8d83738e4b0c1d76960f2f802c893b74d60885228ff496a83
        fileName: scale.py
        sizeBytes: 421
runs:
- run:
    apiVersion: kernelindex.dev/v1alpha1
    kind: BenchmarkRun
    metadata:
      name: scale-small-reference-784a285ba1c1
      title: "scale \xB7 small \xB7 reference"
      labels:
        tf32_matmul: 'false'
        tf32_cudnn: 'true'
        oracle_dtype: float64
        sampling_s: "0.047"
        clock_mhz: "1000"
        op: scale
        case: small
        implementation: reference
        stop_reason: stable
        warnings: unstable
        commit: eec4a0b1be42416c99830d8bd7a8150aa9a51b47
        dirty: 'true'
    spec:
      implementationDigest: sha256:c51f58836fec40bc4ac7c5e944053ce6d34ff5f8301077443233724f9beb7431
      workloadDigest: sha256:cdc604b9f284e924c9a0f12b02ed70831cdef837e55a32ec5e85c4f6ea1d2a57
      protocolDigest: sha256:ecbfcb6247a94a00f959043419e8f37edf5b6da91dc683e60a49d7c343cc70fd
      environmentDigest: sha256:dd01077a45368746e3c04982e69c6d562c8c52648d944135f9a8b2b22509ff00
      status: passed
      correctness:
        comparator: oracle_allowance
        maximumAbsoluteError: 4.76837158203125e-07
        maximumRelativeError: 5.959887217478251e-08
        matchedRatio: 1.0
      timing:
        primaryStatistic: median
        samples: 246
        latencyNs:
          mean: 4316
          minimum: 3666
          maximum: 16655
          median: 4026
          p05: 3816
          p95: 4828
          mad: 145
          confidence95:
          - 3996
          - 4066
        rawSamples:
          uri: objects/04763bd096255d09ff32a555a33c6b3736ed41d67f88a958a2d8d4033305dce5.json
          digest: sha256:04763bd096255d09ff32a555a33c6b3736ed41d67f88a958a2d8d4033305dce5
      measurements:
      - metric: latency
        unit: ns
        statistic: std
        value: 1402.3858233540382
      - metric: bandwidth
        unit: bytes_per_second
        statistic: median
        value: 4069547938.4003973
      - metric: host_time
        unit: ns
        statistic: median
        value: 3655.5
      - metric: ceiling
        unit: fraction
        statistic: median
        value: 0.000361526421036699
      observedAt: "2026-12-30T10:32:26.571Z"
  protocol:
    apiVersion: kernelindex.dev/v1alpha1
    kind: BenchmarkProtocol
    metadata:
      name: kbench-cold-ecbfcb6247a9
      title: kbench cold
      description: "one call per sample, with the cache evicted before each"
    spec:
      harness:
        name: kbench
        version: method-1
      measurement:
        timer: queued_clock
        compileIncluded: false
        setupIncluded: false
        primaryStatistic: median
      correctness:
        reference: "the op's reference"
        comparator: oracle_allowance
      comparability:
        family: kbench_cold
        notes: 'Cache eviction: read twice the cache.'
  environment:
    apiVersion: kernelindex.dev/v1alpha1
    kind: ExecutionEnvironment
    metadata:
      name: queued-dd01077a4536
      title: Queued
    spec:
      hardware:
        vendor: example
        product: Queued
        architecture: q1
        memoryBytes: 4294967296
        count: 1
      software:
        operatingSystem: "Debian GNU/Linux 12 (bookworm)"
        driver: "1.0"
        framework:
          name: pytorch
          version: "2.13.0+cpu"
        libraries:
          python: "3.11.7"
          toolkit: "2.0"
          queue: "3.0"
      settings:
        environmentVariables:
          threads: "1"
- run:
    apiVersion: kernelindex.dev/v1alpha1
    kind: BenchmarkRun
    metadata:
      name: scale-small-in-blocks-722b4420c787
      title: "scale \xB7 small \xB7 in_blocks"
      labels:
        tf32_matmul: 'false'
        tf32_cudnn: 'true'
        oracle_dtype: float64
        sampling_s: "0.688"
        clock_mhz: "1000"
        op: scale
        case: small
        implementation: in_blocks
        stop_reason: max_samples
        warnings: unstable
        commit: eec4a0b1be42416c99830d8bd7a8150aa9a51b47
        dirty: 'true'
    spec:
      implementationDigest: sha256:4fc3f9732aca955e35f1e564fae1c33e52036a45dedb44e8f02f3e6962893ca3
      workloadDigest: sha256:cdc604b9f284e924c9a0f12b02ed70831cdef837e55a32ec5e85c4f6ea1d2a57
      protocolDigest: sha256:ecbfcb6247a94a00f959043419e8f37edf5b6da91dc683e60a49d7c343cc70fd
      environmentDigest: sha256:dd01077a45368746e3c04982e69c6d562c8c52648d944135f9a8b2b22509ff00
      status: passed
      correctness:
        comparator: oracle_allowance
        maximumAbsoluteError: 4.76837158203125e-07
        maximumRelativeError: 5.959887217478251e-08
        matchedRatio: 1.0
      timing:
        primaryStatistic: median
        samples: 2000
        latencyNs:
          mean: 32880
          minimum: 11196
          maximum: 4367403
          median: 18372
          p05: 11657
          p95: 40613
          mad: 5554
          confidence95:
          - 18037
          - 18647
        rawSamples:
          uri: objects/7788d452ae9f48b9765bbc576eb1f6830c0978351ce49de79bc718a49750cf33.json
          digest: sha256:7788d452ae9f48b9765bbc576eb1f6830c0978351ce49de79bc718a49750cf33
      measurements:
      - metric: latency
        unit: ns
        statistic: std
        value: 225039.84659558535
      - metric: bandwidth
        unit: bytes_per_second
        statistic: median
        value: 891791857.1739603
      - metric: host_time
        unit: ns
        statistic: median
        value: 17877.0
      - metric: speedup
        unit: ratio
        statistic: median
        value: 0.36406357437779313
      - metric: speedup
        unit: ratio
        statistic: confidence95_low
        value: 0.3569859493513491
      - metric: speedup
        unit: ratio
        statistic: confidence95_high
        value: 0.3699727416192435
      - metric: ceiling
        unit: fraction
        statistic: median
        value: 7.922411120693174e-05
      observedAt: "2026-12-30T10:32:27.412Z"
  protocol:
    apiVersion: kernelindex.dev/v1alpha1
    kind: BenchmarkProtocol
    metadata:
      name: kbench-cold-ecbfcb6247a9
      title: kbench cold
      description: "one call per sample, with the cache evicted before each"
    spec:
      harness:
        name: kbench
        version: method-1
      measurement:
        timer: queued_clock
        compileIncluded: false
        setupIncluded: false
        primaryStatistic: median
      correctness:
        reference: "the op's reference"
        comparator: oracle_allowance
      comparability:
        family: kbench_cold
        notes: 'Cache eviction: read twice the cache.'
  environment:
    apiVersion: kernelindex.dev/v1alpha1
    kind: ExecutionEnvironment
    metadata:
      name: queued-dd01077a4536
      title: Queued
    spec:
      hardware:
        vendor: example
        product: Queued
        architecture: q1
        memoryBytes: 4294967296
        count: 1
      software:
        operatingSystem: "Debian GNU/Linux 12 (bookworm)"
        driver: "1.0"
        framework:
          name: pytorch
          version: "2.13.0+cpu"
        libraries:
          python: "3.11.7"
          toolkit: "2.0"
          queue: "3.0"
      settings:
        environmentVariables:
          threads: "1"
- run:
    apiVersion: kernelindex.dev/v1alpha1
    kind: BenchmarkRun
    metadata:
      name: scale-small-wrong-902f88a4f338
      title: "scale \xB7 small \xB7 wrong"
      description: "out: 2,048 of 2,048 elements differ; the worst, at [1548], is 2.99949026, expected -0.00152911845 within 9.42e-05\nrepeat with: kbench run scale.yaml --op scale --reference scale.py:reference --candidate scale.py:wrong --set n=2048 --case small --impl wrong --backend queued --timeout 200"
      labels:
        tf32_matmul: 'false'
        tf32_cudnn: 'true'
        op: scale
        case: small
        implementation: wrong
        commit: eec4a0b1be42416c99830d8bd7a8150aa9a51b47
        dirty: 'true'
    spec:
      implementationDigest: sha256:a7fd6001e7e82d1f1eec92b9f871c1b7e24acdf81d03a7ecb3de6f9591d8eae7
      workloadDigest: sha256:cdc604b9f284e924c9a0f12b02ed70831cdef837e55a32ec5e85c4f6ea1d2a57
      protocolDigest: sha256:ecbfcb6247a94a00f959043419e8f37edf5b6da91dc683e60a49d7c343cc70fd
      environmentDigest: sha256:dd01077a45368746e3c04982e69c6d562c8c52648d944135f9a8b2b22509ff00
      status: incorrect_numerical
      correctness:
        comparator: oracle_allowance
        maximumAbsoluteError: 9.248051643371582
        maximumRelativeError: 1962.5813634193
        matchedRatio: 0.0
      evidence:
        logs:
          uri: objects/5d30d81ebe4634250335978c17b3d8eae2c2636f6372377720a9d383dd9fe16b.log
          digest: sha256:5d30d81ebe4634250335978c17b3d8eae2c2636f6372377720a9d383dd9fe16b
      observedAt: "2026-12-30T10:32:27.655Z"
  protocol:
    apiVersion: kernelindex.dev/v1alpha1
    kind: BenchmarkProtocol
    metadata:
      name: kbench-cold-ecbfcb6247a9
      title: kbench cold
      description: "one call per sample, with the cache evicted before each"
    spec:
      harness:
        name: kbench
        version: method-1
      measurement:
        timer: queued_clock
        compileIncluded: false
        setupIncluded: false
        primaryStatistic: median
      correctness:
        reference: "the op's reference"
        comparator: oracle_allowance
      comparability:
        family: kbench_cold
        notes: 'Cache eviction: read twice the cache.'
  environment:
    apiVersion: kernelindex.dev/v1alpha1
    kind: ExecutionEnvironment
    metadata:
      name: queued-dd01077a4536
      title: Queued
    spec:
      hardware:
        vendor: example
        product: Queued
        architecture: q1
        memoryBytes: 4294967296
        count: 1
      software:
        operatingSystem: "Debian GNU/Linux 12 (bookworm)"
        driver: "1.0"
        framework:
          name: pytorch
          version: "2.13.0+cpu"
        libraries:
          python: "3.11.7"
          toolkit: "2.0"
          queue: "3.0"
      settings:
        environmentVariables:
          threads: "1"
