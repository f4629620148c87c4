---
- name: Forget any earlier result
  ansible.builtin.set_fact:
    gracestop_result: null

- name: Check the role's variables
  ansible.builtin.assert:
    that:
      - gracestop_binary is defined
      - gracestop_args is defined or gracestop_service is defined
      - gracestop_args | default([]) is not string
    fail_msg: Set gracestop_binary to the static binary, and gracestop_args to a list such as [--port, 8080].
    quiet: true

- name: Check the command to start
  ansible.builtin.assert:
    that:
      - gracestop_start is not string and gracestop_start | length > 0
      - "'--' not in gracestop_args | default([])"
    fail_msg: Set gracestop_start to a list of arguments, and write --pattern in place of -- in gracestop_args.
    quiet: true
  when: gracestop_start is defined

# ansible_check_mode reflects --check alone, and not the check_mode keyword of a play, block or role.
# A command is skipped under either.
- name: Find out whether this is check mode
  ansible.builtin.command: "true"
  register: gracestop_probe
  changed_when: false

- name: Stop or restart the service
  vars:
    gracestop_verb: "{{ 'restart' if gracestop_start is defined or gracestop_service is defined else 'stop' }}"
    gracestop_words: >-
      {{ (['--service=' ~ gracestop_service] if gracestop_service is defined else [])
         + gracestop_args | default([])
         + (['--'] + gracestop_start if gracestop_start is defined else []) }}
    gracestop_program: "{{ gracestop_scratch.path ~ '/gracestop' if gracestop_probe is skipped else gracestop_path }}"
    gracestop_options: >-
      {{ ['--json'] + (['--ok', gracestop_ok | join(',')] if gracestop_ok else [])
         + (['--dry-run'] if gracestop_probe is skipped else []) }}
  block:
    # Check mode installs nothing, so it runs a copy that it removes again. That lies beside
    # gracestop_path, since the temporary directory may be mounted noexec.
    - name: Make a scratch directory
      ansible.builtin.tempfile:
        state: directory
        path: "{{ gracestop_path | dirname }}"
        prefix: .gracestop.
      register: gracestop_scratch
      when: gracestop_probe is skipped
      check_mode: false
      changed_when: false

    - name: Copy gracestop
      ansible.builtin.copy:
        src: "{{ gracestop_binary }}"
        dest: "{{ gracestop_program }}"
        mode: "0755"
      register: gracestop_copy
      check_mode: false
      changed_when: gracestop_copy.changed and gracestop_probe is not skipped

    - name: Run gracestop, and keep its result even if it fails
      block:
        # A non-zero exit code fails the host.
        - name: Run gracestop
          ansible.builtin.command:
            argv: "{{ [gracestop_program, gracestop_verb] + gracestop_options + gracestop_words | map('string') | list }}"
            chdir: "{{ gracestop_chdir | default(omit) }}"
            expand_argument_vars: "{{ false if ansible_version.full is version('2.16', '>=') else omit }}"
          register: gracestop_command
          check_mode: false
          changed_when: >-
            gracestop_command.rc == 0
            and (gracestop_verb == 'restart' or (gracestop_command.stdout | from_json).outcome != 'absent')
      always:
        - name: Keep the result
          ansible.builtin.set_fact:
            gracestop_result: "{{ gracestop_command.stdout | from_json }}"
          when: gracestop_command.stdout | default('') is match('{')

        - name: Warn of any sign that work was lost
          gracestop_warn:
            messages: "{{ gracestop_result.concerns | map(attribute='message') | list }}"
          when: gracestop_result.concerns | default([]) | length > 0
  always:
    - name: Remove the scratch directory
      ansible.builtin.file:
        path: "{{ gracestop_scratch.path }}"
        state: absent
      when: gracestop_scratch.path is defined
      check_mode: false
      changed_when: false
